"""The demo's market: a small buyer, useful sellers and a seller with bad labels, on bundled digits."""

from pathlib import Path

from alphatune.api.market import Market
from alphatune.api.result import Result
from alphatune.api.running import run
from alphatune.errors import InputError
from alphatune.mechanism.randomness import stream
from alphatune.records import files
from alphatune.terms.values import StrPath

_EVERY_DIGIT = tuple(range(10))
_MEMBERS = {
    # name: the digits that it holds, and its training, validation and test rows
    "clinic": ((3, 5, 7, 8, 9), (25, 100, 150)),
    "library": ((3, 5, 8), (150, 30, 40)),
    "post-office": (_EVERY_DIGIT, (300, 60, 60)),
    "school": ((0, 1, 2, 4, 6), (250, 50, 50)),
    "typo-inc": (_EVERY_DIGIT, (300, 60, 60)),
}
_MISLABELLED = "typo-inc"
_ASKS = {"library": "120.00", "post-office": "150.00", "school": "150.00", "typo-inc": "50.00"}
_LIMITS = {"clinic": "1000.00", "post-office": "600.00"}
_BY_PRESET = {
    # the rest of [task], of [rules] and of [training], the sellers' asks and the buyers' limits
    "recommended": (
        "ramps = 0  # pixels need no thresholds\n",
        'reserve = "20.00"  # the least price of a licence, once an ask is met\n',
        "",
        _ASKS,
        _LIMITS,
    ),
    "paper": ("", "", "lr = [0.05, 0.02, 0.1]\n", {}, {}),
}

_MARKET = """\
# Five members hold 8x8 images of handwritten digits (UCI Optical Recognition, bundled with scikit-learn).
# The clinic has 25 training rows of five digits, and wants a model that suits it. The library and the
# post office have rows that it needs, the school has other digits, and every label at typo-inc is wrong.
name = "Handwritten digits"
preset = "{preset}"
seed = 0
rounds = 30

[task]
label = "digit"
{task}
[rules]
currency = "USD"
{rules}
[training]
{training}batch_size = 16
"""


def demo(
    folder: StrPath = "alphatune-demo", preset: str = "recommended", *, progress: bool = False
) -> Result:
    """Write the members' files and `market.toml` into `folder`, and run the market into `folder/run`."""
    return run(Market.from_toml(write_market(folder, preset)), Path(folder) / "run", progress=progress)


def write_market(folder: StrPath, preset: str) -> Path:
    from sklearn.datasets import load_digits

    if preset not in _BY_PRESET:
        raise InputError(f'there is no preset "{preset}"; the choices are "recommended" and "paper"')
    remaining = load_digits(as_frame=True).frame.astype(int).rename(columns={"target": "digit"})
    rng = stream(0, "demo")
    task, rules, training, asks, limits = _BY_PRESET[preset]
    market = _MARKET.format(preset=preset, task=task, rules=rules, training=training)
    contents = {}
    for name, (held, sizes) in _MEMBERS.items():
        market += f"\n[members.{name}]\n"
        for key, size in zip(("data", "validation", "test"), sizes, strict=True):
            rows = remaining[remaining["digit"].isin(held)].sample(size, random_state=rng)
            remaining = remaining.drop(rows.index)
            if name == _MISLABELLED:
                rows = rows.assign(digit=(rows["digit"] + 1) % 10)
            file = f"{name}/{'train' if key == 'data' else key}.csv"
            contents[file] = rows.to_csv(index=False, lineterminator="\n")
            market += f'{key} = "{file}"\n'
        market += f'limit = "{limits[name]}"\n' if name in limits else ""
        market += 'bid = "1000.00"\n' if name == "clinic" and not limits else ""
        market += f'ask = "{asks[name]}"\n' if name in asks else ""
    _write_new(Path(folder), {"market.toml": market, **contents})
    return Path(folder) / "market.toml"


def _write_new(folder: Path, contents: dict[str, str]) -> None:
    try:
        for name, content in contents.items():
            if (folder / name).exists() and (folder / name).read_bytes() != content.encode():
                raise InputError(f"{folder / name} exists and is not this demo's; choose another directory")
        for name, content in contents.items():
            files.write_atomically(folder / name, content, private=False)
    except OSError as error:
        raise InputError(f"cannot write the demo to {folder}: {error.strerror}") from error
