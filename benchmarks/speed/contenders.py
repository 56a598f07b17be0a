"""One FedAvg run by one contender, in a process of its own. It writes the seconds that the rounds took.

python -m benchmarks.speed.contenders NAME FOLDER MODEL ROUNDS
"""

import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from unittest import mock

import torch

from benchmarks.speed.workloads import BATCH, LR, Net, training_rows


class ProgressClock(list[float]):
    """A progress callback that keeps the moments at which it is called."""

    def __call__(self, phase: str, done: int, total: int) -> None:
        self.append(time.perf_counter())


def bare(folder: Path, model: str, rounds: int, device: str = "cpu") -> float:
    members, net = training_rows(folder, device), Net(model).to(device)
    net.train_one_epoch(*(tensor[:BATCH] for tensor in members[0]))  # torch loads its compiler here
    total, began = sum(len(labels) for _, labels in members), time.perf_counter()
    state = {name: tensor.clone() for name, tensor in net.state_dict().items()}
    for _ in range(rounds):
        merged = {name: torch.zeros_like(tensor) for name, tensor in state.items()}
        for inputs, labels in members:
            net.load_state_dict(state)
            net.train_one_epoch(inputs, labels)
            for name, tensor in net.state_dict().items():
                merged[name].add_(tensor, alpha=len(labels) / total)
        state = merged
    net.load_state_dict(state)
    net.cpu()  # waits for a GPU to finish
    return time.perf_counter() - began


def ours(folder: Path, model: str, rounds: int) -> float:
    """No command trains the reference alone, so this tunes one candidate that has the reference's weights."""
    import joblib

    import alphatune

    market = alphatune.Market.from_toml(folder / "market.toml")
    market = market.replace(
        {"tuning.method": "halving", "tuning.weights": [dict.fromkeys(market.terms.members, 1)]}
    )
    ticks, appraisal = ProgressClock(), folder / "appraisal"
    with tempfile.TemporaryDirectory() as out:
        result = alphatune.run(market, out, appraisal=appraisal, progress=ticks, workers=joblib.cpu_count())
        torch.testing.assert_close(*(result.model(name).state_dict() for name in ("delivered", "fedavg")))
    return ticks[-1] - ticks[0]


def pfl(folder: Path, model: str, rounds: int) -> float:
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.aggregate.weighting import WeightByDatapoints
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.data import FederatedDataset
    from pfl.data.dataset import Dataset
    from pfl.hyperparam import NNTrainHyperParams
    from pfl.model.pytorch import PyTorchModel

    members, net = training_rows(folder), Net(model)
    net.train_one_epoch(*(tensor[:BATCH] for tensor in members[0]))
    wrapped = PyTorchModel(net, torch.optim.SGD, torch.optim.SGD(net.parameters(), 1.0))

    def shuffled(member: int) -> Dataset:
        order = torch.randperm(len(members[member][1]))
        return Dataset([tensor[order] for tensor in members[member]])

    data = FederatedDataset(shuffled, cycle(range(len(members))).__next__)
    backend = SimulatedBackend(data, data, postprocessors=[WeightByDatapoints()])
    plan = NNAlgorithmParams(rounds, rounds + 1, train_cohort_size=len(members), val_cohort_size=0)
    local = NNTrainHyperParams(local_num_epochs=1, local_learning_rate=LR, local_batch_size=BATCH)
    began = time.perf_counter()
    with mock.patch.object(PyTorchModel, "evaluate", return_value=wrapped.evaluate(shuffled(0))):
        FederatedAveraging().run(plan, backend, wrapped, local, send_metrics_to_platform=False)
    return time.perf_counter() - began


def flare(folder: Path, model: str, rounds: int) -> float:
    """Members start at different times, so the first round counts as long as the mean of the others."""
    from nvflare.app_opt.pt.recipes.fedavg import FedAvgRecipe
    from nvflare.recipe import SimEnv

    count = len(training_rows(folder))
    with tempfile.TemporaryDirectory() as workspace:
        recipe = FedAvgRecipe(
            model={"class_path": f"{Net.__module__}.Net", "args": {"model": model}},
            min_clients=count,
            num_rounds=rounds,
            train_script=str(Path(__file__).with_name("flare_member.py")),
            train_args=f"{folder} {model} {workspace}/clock",
        )
        recipe.execute(SimEnv(num_clients=count, workspace_root=workspace))
        noted = Path(workspace, "clock").read_text().splitlines()
    assert len(noted) == count * rounds, noted
    ends = {int(t): float(moment) for t, moment in map(str.split, noted)}
    return (ends[rounds - 1] - ends[0]) * rounds / (rounds - 1)


if __name__ == "__main__":
    name, where, network, length = sys.argv[1:]
    contender = {"bare": bare, "ours": ours, "pfl": pfl, "flare": flare}[name]
    Path(where, "seconds").write_text(str(contender(Path(where), network, int(length))))
