"""What a column's title suggests that its numbers are."""

import re

_EVENT = (
    "claim|clm|visit|accident|crash|admission|readmission|death|case|event|incident|infection|fall|seizure|"
    "call|complaint|defect|failure|default|purchase|order|transaction|prescription|hospitali[sz]ation"
)
_COUNT = re.compile(
    rf"(.* )?(count|counts|cnt)( .*)?|(.* )?({_EVENT})s? ?(count|cnt|nb|num)"
    rf"|(n|nb|nr|num|number|no(?= of)) ?(of )?({_EVENT})(e?s)?( .*)?"
    r"|(n|nb|nr|num|number|no(?= of)) .*[^siu]s|(num|number) of .*"
)
_EVENTS = re.compile(rf"(.* )?({_EVENT})e?s( .*)?")
_AMOUNT = re.compile(r"amount|amt|cost|cst|paid|payment|payout|loss|incurred|spend|expen[sd]|charge|premium")
_CLASS = re.compile(
    r"\b(class|grade|stage|severity|level|type|kind|category|group|band|score|rating|rank|code|status|digit|"
    r"flag|has|any|is|high|low)\b"
)
_RATE = re.compile(r"\b(rate|freq|frequency|per|ratio|pure|average|avg|mean)\b|purepremium")
_SPAN = "(year|yr|month|day|time)s?"
_EXPOSURE = re.compile(
    rf"((earned|policy) )?(exposure|expo|expos)( ?{_SPAN})?|pyears|pyrs"
    rf"|(person|patient|policy|member|vehicle|car|earned|insured|covered) ?(years|months|days|time)"
    rf"|{_SPAN} ?(insured|covered|exposed|at risk|in force|on risk|of (cover|exposure))"
)
_EXTENT = re.compile(
    r"\b(exposure|duration|duree|years|months|days|hours|follow ?up|population|pop|holders|insured|policies|"
    r"service|miles|km)\b"
)


def _words(title: str) -> str:
    return " ".join(re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", title)).lower()


def names_count(title: str) -> bool:
    """Whether the title says that it is a count, as `claim_count` and `n_visits` do and `num` does not."""
    return bool(_COUNT.fullmatch(_words(title))) and not names_class(title)


def names_events(title: str) -> bool:
    """Whether the title names things that are counted, as `claims` does. It may still be an amount."""
    return bool(_EVENTS.fullmatch(_words(title))) and not (names_class(title) or names_amount(title))


def names_amount(title: str) -> bool:
    return bool(_AMOUNT.search(_words(title)))


def names_class(title: str) -> bool:
    return bool(_CLASS.search(_words(title)))


def names_rate(title: str) -> bool:
    """Whether the numbers have been divided by an exposure already."""
    return bool(_RATE.search(_words(title)))


def names_exposure(title: str) -> bool:
    return bool(_EXPOSURE.fullmatch(_words(title)))


def names_extent(title: str) -> bool:
    """Whether the title names a length or a size, which is an exposure in some tables and not in others."""
    return bool(_EXTENT.search(_words(title)))
