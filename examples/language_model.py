"""Three sellers offer text to a buyer who wants distilgpt2 to write the first lines of Python's docstrings.

One has more such lines, one has software licences, and one has such lines with their words shuffled.
Only LoRA adapters travel. The texts come from Python's library and from the licences of installed packages.
It needs the `pretrained` extra, and downloads distilbert/distilgpt2 from the Hugging Face hub.
"""

import argparse
import random
import re
import sysconfig
from importlib import metadata
from pathlib import Path

import pandas as pd

import alphatune

WORDS = range(5, 11)
"""The lengths of the sentences. They are short so that the market takes minutes on one core."""


def docstring_lines() -> list[str]:
    modules = Path(sysconfig.get_path("stdlib")).glob("*.py")
    source = "\n".join(path.read_text("utf-8") for path in modules)
    lines = re.findall(r'\):\n +"""([A-Z][A-Za-z ,\'-]+\.)(?:"""|\n)', source)
    return sorted({line for line in lines if len(line.split()) in WORDS})


def licence_lines() -> list[str]:
    """The openings of sentences, since few sentences of a licence are short."""
    files = (file for package in ("numpy", "pandas", "pyarrow") for file in metadata.files(package) or ())
    text = " ".join(file.read_text("utf-8") for file in files if file.name.startswith("LICENSE"))
    sentences = re.findall(r"\. ([A-Z][a-z]+ [A-Za-z ,'-]+)", " ".join(text.split()))
    return sorted(
        {" ".join(each.split()[: WORDS[-1]]) for each in sentences if len(each.split()) >= WORDS[0]}
    )


def members(seed: int) -> dict[str, dict[str, object]]:
    """Sellers do not bid, so they hold few rows back."""
    rng, docstrings, licences = random.Random(seed), docstring_lines(), licence_lines()
    rng.shuffle(docstrings)
    rng.shuffle(licences)
    shuffled = [" ".join(rng.sample(words, len(words))) for words in map(str.split, docstrings[-101:])]

    def take(lines: list[str], data: int, validation: int, test: int) -> dict[str, object]:
        sizes = {"data": data, "validation": validation, "test": test}
        return {key: pd.DataFrame({"text": [lines.pop(0) for _ in range(n)]}) for key, n in sizes.items()}

    return {
        "buyer": take(docstrings, 16, 36, 40) | {"bid": "1000"},
        "relevant": take(docstrings, 96, 3, 2),
        "irrelevant": take(licences, 96, 3, 2),
        "shuffled": take(shuffled, 96, 3, 2),
    }


def market(seed: int) -> alphatune.Market:
    return alphatune.Market(
        seed=seed,
        rounds=4,
        task={"kind": "language", "base_model": "distilbert/distilgpt2"},
        training={"steps": 2, "lr": 0.004},
        personal={"rounds": 1},
        appraisal={"folds": 2},
        rules={"reserve": "10"},
        members=members(seed),
    )


def main(out: Path, seed: int) -> alphatune.Result:
    result = alphatune.run(market(seed), out / f"seed-{seed}", progress=True)
    for name, amount in result.payments.items():
        print(f"{name:<11}{'pays' if amount > 0 else 'earns':<6}{abs(amount):>7}")
    scores = (f"{model} {values['perplexity']:.1f}" for model, values in result.scores["buyer"].items())
    print("The buyer's test perplexity:", ", ".join(scores))
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/language-model"))
    parser.add_argument("--seed", type=int, default=1)
    main(**vars(parser.parse_args()))
