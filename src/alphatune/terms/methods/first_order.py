"""The paper's one-run shortcut, which estimates each shadow from the reference run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from alphatune.mechanism.server_optimizers import SERVER_OPTIMIZERS
from alphatune.terms.methods.base import AppraisalMethod, Workload
from alphatune.terms.plugins import Plugins

if TYPE_CHECKING:
    from alphatune.terms.keys import Terms


class FirstOrder(AppraisalMethod):
    caveat = (
        "Money rests on first-order appraisal, an estimate that can be far from what retraining would "
        'show on a neural network. Set appraisal.method to "probe" or "exact" before anyone pays.'
    )
    without_buffers = "the first-order recursion follows parameters alone"

    def problems(self, terms: Terms) -> Iterator[str]:
        appraisal, training = terms.appraisal, terms.training
        if appraisal.metric != "loss":
            yield (
                f'appraisal.metric: this appraisal needs the gradient of "loss", not {appraisal.metric}; '
                'remove this key or set appraisal.method = "probe"'
            )
        hyperparameters = training.hyperparameters()
        plain = not SERVER_OPTIMIZERS[training.server].moments
        uncovered = {
            'optimizer = "sgd"': training.optimizer != "sgd",
            'server = "fedavg"': not plain,
            "server_lr = 1": plain and training.server_lr != 1,
            "momentum = 0": training.optimizer == "sgd" and hyperparameters.momentum,
            "proximal = 0": hyperparameters.proximal,
            "clip = 0": hyperparameters.clip,
        }
        # The value may be a default, which cannot be removed, so the advice gives the one to set.
        for setting in filter(uncovered.get, uncovered):
            yield (
                f"training.{setting.split()[0]}: the first-order recursion follows plain SGD steps merged by "
                f'plain FedAvg; set training.{setting} or appraisal.method = "probe"'
            )

    def workload(self, terms: Terms, plugins: Plugins) -> Workload:
        n, scored = len(terms.members), terms.scored_rounds
        return Workload(
            "trains the reference and estimates the shadows",
            models=1,
            requests=lambda t: {"train": 1, "project": n * (t in scored)},
            tangents=n - 1,
        )
