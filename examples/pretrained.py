"""Fine-tune the head of a pretrained ResNet-50 on CIFAR-10. Only the head travels.

It needs the `pretrained` extra, and downloads microsoft/resnet-50 from the Hugging Face hub.
"""

import argparse
from pathlib import Path

from torch import nn
from transformers import AutoModelForImageClassification

import alphatune


def resnet_with_new_head(outputs: int) -> nn.Module:
    model = AutoModelForImageClassification.from_pretrained(
        "microsoft/resnet-50", num_labels=outputs, ignore_mismatched_sizes=True
    )
    model.resnet.requires_grad_(False)
    return model


def main(data: Path, out: Path, rows: int) -> None:
    if not (out / "members").exists():
        alphatune.split(data, out / "members", members=2, alpha=2, rows=rows)
    market = alphatune.Market(
        rounds=4,
        task={"model": resnet_with_new_head, "image_size": 64},
        training={"optimizer": "adamw", "lr": 0.003},
        rules={"reserve": "10"},
        members={path.stem: path for path in (out / "members").iterdir()},
    )
    result = alphatune.run(market, out / "run", progress=True)
    whole = sum(parameter.numel() for parameter in result.model().parameters())
    print(f"{alphatune.check(market).parameters:,} of {whole:,} parameters travel.")
    print(f"The whole market moved {sum(result.cost['bytes'].values()) / 1e6:.1f} MB.")
    for name, scores in result.scores.items():
        print(name, *(f"{model} {values['accuracy']:.2f}" for model, values in scores.items()), sep="  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a Parquet file with the columns img and label")
    parser.add_argument("--out", type=Path, default=Path("out/pretrained"))
    parser.add_argument("--rows", type=int, default=400)
    main(**vars(parser.parse_args()))
