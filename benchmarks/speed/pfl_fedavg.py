"""The FedAvg of `bare`, with the same arguments, run by pfl-research. It evaluates nothing as it goes."""

from itertools import cycle
from typing import Any
from unittest import mock

import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.aggregate.weighting import WeightByDatapoints
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.data import FederatedDataset
from pfl.data.dataset import Dataset
from pfl.hyperparam import NNTrainHyperParams
from pfl.model.pytorch import PyTorchModel
from torch import Tensor, nn

from benchmarks.speed import bare


class WithLoss(nn.Sequential):
    """A network with the two methods that pfl asks of a module."""

    def loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self(inputs), labels.long())

    def metrics(self, *batch: Tensor) -> dict[str, Any]:
        return {}


def fedavg(module: nn.Module, members: list[tuple[Tensor, Tensor]]) -> None:
    def shuffled(member: int) -> Dataset:
        order = torch.randperm(len(members[member][1]))
        return Dataset([tensor[order] for tensor in members[member]])

    model = PyTorchModel(WithLoss(module), torch.optim.SGD, torch.optim.SGD(module.parameters(), 1.0))
    data = FederatedDataset(shuffled, cycle(range(len(members))).__next__)
    backend = SimulatedBackend(data, data, postprocessors=[WeightByDatapoints()])
    plan = NNAlgorithmParams(bare.ROUNDS, bare.ROUNDS + 1, train_cohort_size=len(members), val_cohort_size=0)
    local = NNTrainHyperParams(local_num_epochs=1, local_learning_rate=bare.LR, local_batch_size=bare.BATCH)
    with mock.patch.object(PyTorchModel, "evaluate", return_value=model.evaluate(shuffled(0))):
        FederatedAveraging().run(plan, backend, model, local, send_metrics_to_platform=False)


if __name__ == "__main__":
    rows = bare.read(**vars(bare.arguments()))
    fedavg(trained := bare.network(rows[0][0]), rows)
    bare.report(trained, rows)
