"""How much faster one member trains several models stacked than one by one, on a GPU if there is one."""

import timeit
from statistics import median

import torch

import alphatune
from alphatune.member.data import Rows
from alphatune.member.learning.kinds import KINDS
from alphatune.member.learning.loss import Loss
from alphatune.member.learning.models import BUILT_IN
from alphatune.member.learning.network import Network
from alphatune.member.learning.runtime import choose_device, repeatable
from alphatune.member.learning.training import Trainer
from benchmarks.harness import print_table

COUNTS = (3, 5, 9, 27)
SHAPES = {"mlp": (196,), "cnn": (3, 16, 16)}
ROWS = {"mlp": 1000, "cnn": 128}


def gain(model: str, count: int) -> float:
    device = choose_device("cuda" if torch.cuda.is_available() else "cpu", model)
    inputs, labels = torch.randn(ROWS[model], *SHAPES[model]), torch.randint(10, (ROWS[model],))
    terms = alphatune.Market(preset="paper", members=dict.fromkeys("ab", (inputs, labels))).terms
    network = Network(BUILT_IN[model](SHAPES[model], 10), device)
    rows = Rows(inputs.__getitem__, labels).kept_on(device, room=inputs.nbytes)
    trainer, hyperparameters = (
        Trainer("a", terms, network, Loss(KINDS["classification"]), rows),
        terms.training.hyperparameters(),
    )
    starts = [network.snapshot()] * count
    return median(
        timeit.timeit(lambda: [trainer.train(start, hyperparameters, 1) for start in starts], number=1)
        / timeit.timeit(lambda: trainer.train_stack(starts, hyperparameters, 1), number=1)
        for _ in range(7)
    )


if __name__ == "__main__":
    with repeatable(threads=1):
        lines = ([model.upper(), *(f"{gain(model, count):.1f}×" for count in COUNTS)] for model in SHAPES)
        print_table(["Models", *map(str, COUNTS)], lines)
