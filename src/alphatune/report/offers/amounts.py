"""An amount in words, as on a cheque."""

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_POWERS = {10**12: "trillion", 10**9: "billion", 10**6: "million", 10**3: "thousand", 100: "hundred"}


def spelt_out(amount: str) -> str:
    """`amount` is in its one written form. Its decimals stay figures, as in "twelve and 50/100"."""
    whole, _, decimals = amount.partition(".")
    fraction = f" and {decimals}/{10 ** len(decimals)}" if decimals.strip("0") else ""
    return _words(int(whole)) + fraction


def _words(number: int) -> str:
    for power, name in _POWERS.items():
        if number >= power:
            count, rest = divmod(number, power)
            return f"{_words(count)} {name}" + (f" {_words(rest)}" if rest else "")
    if number < 20:
        return _SMALL.split()[number]
    tens, rest = divmod(number, 10)
    return _TENS.split()[tens - 2] + (f"-{_words(rest)}" if rest else "")
