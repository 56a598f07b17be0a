"""What deployment costs: each market is run on one machine, and then rehearsed as a consortium.

Run it in a network namespace that has only loopback, whose every packet is then the market's:

    unshare -rn sh -c 'ip link set lo up && python -m benchmarks.deployment'
"""

import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import alphatune
from alphatune.report.notation import size
from benchmarks.harness import print_table

MEMBERS, ROWS, COLUMNS, ROUNDS = 3, 200, 20, 30
HIDDEN = [400, 400]
"""A model of about 1 MB."""


def write_market(folder: Path, ask: str) -> Path:
    """The first member bids, and each of the others asks `ask`."""
    text = f'rounds = {ROUNDS}\ntask.model_options.hidden = {HIDDEN}\nrules.reserve = "5"\n'
    text += "personal.trees = false\n"
    for index in range(MEMBERS):
        labels = np.arange(ROWS) % 3
        inputs = np.random.default_rng(index).normal(size=(ROWS, COLUMNS)) + 2 * np.eye(COLUMNS)[labels]
        pd.DataFrame(inputs).add_prefix("x").assign(label=labels).to_csv(folder / f"{index}.csv", index=False)
        offer = f'ask = "{ask}"' if index else 'bid = "1000"'
        text += f'members.m{index} = {{ data = "{index}.csv", {offer} }}\n'
    (folder / "market.toml").write_text(text)
    return folder / "market.toml"


def used_so_far() -> np.ndarray:
    """The CPU seconds of all finished commands, and the bytes of all packets on loopback."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    (carried,) = re.findall(r"lo: *(\d+)", Path("/proc/net/dev").read_text())
    return np.array([usage.ru_utime + usage.ru_stime, int(carried)])


def used_by(*command: str | Path) -> np.ndarray:
    before = used_so_far()
    subprocess.run([sys.executable, "-m", "alphatune", *command], stdout=subprocess.DEVNULL, check=True)
    return used_so_far() - before


def measure(ask: str) -> list[object]:
    with tempfile.TemporaryDirectory() as scratch:
        market = write_market(Path(scratch), ask)
        plain, deployed = Path(scratch, "plain"), Path(scratch, "deployed")
        here, _ = used_by("run", market, "--workers", "1", "--out", plain)
        there, carried = used_by("rehearse", market, "--out", deployed)
        model, original = ((out / "model.safetensors").read_bytes() for out in (deployed, plain))
        result, plan = alphatune.load(plain), alphatune.check(alphatune.Market.from_toml(market))
        same = model == original and alphatune.verify(deployed).payments == result.payments
    # FedAvg sends each member a model in each round, and gets an update back.
    fedavg, whole = 2 * MEMBERS * ROUNDS * plan.model_bytes, result.cost["bytes"]
    traffic = carried, plan.traffic, whole["sent"] + whole["received"]
    multiples = (f"{each / fedavg:.2f}" for each in traffic)
    times = (f"{seconds:.0f} s" for seconds in (here, there))
    return [ask, len(result.trained), size(plan.model_bytes), *multiples, *times, "yes" if same else "NO"]


if __name__ == "__main__":
    traffic = ["Packets ÷ FedAvg", "The plan ÷ FedAvg", "Whole requests and answers ÷ FedAvg"]
    header = ["Ask", "Trained", "Model", *traffic, "CPU, one process", "CPU, all parties", "Same result"]
    print_table(header, map(measure, ("0", "10")))
