"""A table market's time in one process and on each engine, with and without delay on the members' links.

Run it in a network namespace that has only loopback:

    unshare -rn sh -c 'ip link set lo up && python -m benchmarks.engines'

A market is timed from its ledger's first line to its settlement, which leaves out enrolment and start-up.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from alphatune.engines.child_process import child_process, free_port, last_line
from alphatune.engines.flare import trial
from benchmarks.harness import print_table

BIDS = {"north": "1000", "south": "0", "west": "0"}
ROWS, COLUMNS, ROUNDS = 1000, 20, 30
CASES = {
    "one process": ("local", 0.0),
    "direct": ("direct", 0.0),
    "direct, 50 ms": ("direct", 0.05),
    "flare": ("flare", 0.0),
    "flare, 50 ms": ("flare", 0.05),
}
"""Each case's engine, and the seconds that its links add to a round trip."""


def delaying(port: int, round_trip: float) -> int:
    """Start a forwarder to this port that holds all bytes back, and return its own. It is also a proxy."""

    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, first: bytes = b"") -> None:
        held = asyncio.Queue[tuple[float, bytes]]()

        async def release() -> None:
            while (due := await held.get())[1]:
                await asyncio.sleep(due[0] - time.monotonic())
                writer.write(due[1])
            writer.close()

        releasing = asyncio.create_task(release())
        with suppress(OSError):
            while content := first or await reader.read(2**20):
                held.put_nowait((time.monotonic() + round_trip / 2, content))
                first = b""
        held.put_nowait((0, b""))
        await releasing

    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            if (first := await reader.read(2**20)).startswith(b"CONNECT"):
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                first = b""
            await asyncio.gather(pump(reader, far_writer, first), pump(far_reader, writer))
        writer.close()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(forward, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return server.sockets[0].getsockname()[1]


class Parties(ExitStack):
    """The processes of one market, which run the guides' commands in one folder."""

    def __init__(self, folder: Path, source: Path | None) -> None:
        super().__init__()
        self.folder, self.running = folder, {}
        inherited = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        self.variables = inherited | ({"PYTHONPATH": str(source)} if source else {})

    def type(self, *words: object) -> str:
        command = [sys.executable, "-m", "alphatune", *map(str, words)]
        return subprocess.check_output(
            command, cwd=self.folder, env=self.variables, text=True, stdin=subprocess.DEVNULL
        )

    def start(self, name: str, *words: object, **variables: str) -> None:
        command, log = [sys.executable, "-m", "alphatune", *map(str, words)], self.folder / f"{name}.log"
        self.running[log] = self.enter_context(
            child_process(command, log, self.variables | variables, self.folder)
        )

    def wait_for(self, holds: Callable[[], bool]) -> None:
        while not holds():
            if failed := [log for log, process in self.running.items() if process.poll()]:
                raise RuntimeError(f"{failed[0].stem} stopped: {last_line(failed[0])}")
            time.sleep(0.05)


def prepare(parties: Parties, preset: str) -> int:
    """Write the tables and the market file, and enrol the members. Returns the operator's port."""
    text = f'preset = "{preset}"\nrounds = {ROUNDS}\ntask.label = "label"\nrules.reserve = "5"\n'
    parties.type("consortium", "create", "consortium", "--host=localhost", f"--port={(port := free_port())}")
    for seed, (name, bid) in enumerate(BIDS.items()):
        labels = np.arange(ROWS) % 2
        inputs = np.random.default_rng(seed).normal(size=(ROWS, COLUMNS)) + np.eye(COLUMNS)[labels]
        pd.DataFrame(inputs).add_prefix("x").assign(label=labels).to_csv(
            parties.folder / f"{name}.csv", index=False
        )
        text += f'members.{name} = {{ data = "{name}.csv", bid = "{bid}" }}\n'
        parties.type("member", "request", name, "--name", name)
        said = parties.type("consortium", "approve", "consortium", f"{name}/request.zip", "--name", name)
    for name in BIDS:
        fingerprint = re.findall(r"Its fingerprint is (\S+)", said)[0]
        parties.type("member", "join", name, "consortium/roster.zip", "--fingerprint", fingerprint)
    (parties.folder / "market.toml").write_text(text)
    return port


def start_flare(parties: Parties, out: Path, delay: float) -> dict[str, list[str]]:
    """Start a FLARE deployment with a site for each member, and return each party's options."""
    flare = trial.Deployment(out / "flare", out / "flare/logs")
    flare.provision(list(BIDS))
    parties.type("consortium", "job", "consortium", *(f"--site={name}" for name in BIDS))
    for name in BIDS if delay else ():
        settings = json.loads((path := flare.kit(name) / "startup/fed_client.json").read_bytes())
        host, port = (service := settings["servers"][0]["service"])["target"].split(":")
        service["target"] = f"{host}:{delaying(int(port), delay)}"
        path.write_text(json.dumps(settings))
    for name in (trial.SERVER, *BIDS):
        parties.enter_context(flare.start(name))
    options = {name: ["--engine=flare", f"--sockets={flare.sockets(name)}"] for name in (trial.SERVER, *BIDS)}
    return options | {"operator": [*options[trial.SERVER], f"--admin={flare.kit(trial.ADMIN)}"]}


def start_market(parties: Parties, out: Path, engine: str, delay: float, port: int) -> None:
    if engine == "local":
        parties.start("run", "run", "market.toml", "--workers=1", "--out", out / "run")
        return
    options = start_flare(parties, out, delay) if engine == "flare" else {}
    proxy = {"HTTPS_PROXY": f"127.0.0.1:{delaying(port, delay)}"} if delay and not options else {}
    for name in BIDS:
        command = ["member", "run", name, "market.toml", "--out", out / name, *options.get(name, ())]
        parties.start(name, *command, **proxy)
    for name, bid in BIDS.items():
        parties.wait_for((out / name / "pinned.json").exists)
        parties.type("member", "bid", out / name, bid)
    command = ["consortium", "run", "consortium", "market.toml", "--out", out / "run"]
    parties.start("operator", *command, *options.get("operator", ()))


def clocks() -> np.ndarray:
    """The time, and the CPU seconds of all the processes that this one has started."""
    used = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            used += sum(process.cpu_times()[:2])
    return np.array([time.monotonic(), used])


def measure(parties: Parties, engine: str, delay: float, port: int) -> tuple[float, float, bytes]:
    """The market's seconds, its CPU seconds over all parties, and its model."""
    out = Path(tempfile.mkdtemp(dir=parties.folder))
    ledger, parties.running = out / "run/ledger.jsonl", {}
    with parties:
        start_market(parties, out, engine, delay, port)
        parties.wait_for(lambda: ledger.exists() and ledger.stat().st_size > 0)
        began = clocks()
        parties.wait_for(lambda: b'"kind":"settled"' in ledger.read_bytes())
        seconds, cpu = clocks() - began
    return seconds, cpu, (out / "run/model.safetensors").read_bytes()


def spread(values: Sequence[float]) -> str:
    extremes = f" ({min(values):.1f} to {max(values):.1f})" if len(values) > 1 else ""
    return f"{statistics.median(values):.1f} s{extremes}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--preset", default="recommended")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--against", type=Path, help="the src folder of another release, to run in turns")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sources = {"this": None} | ({"other": given.against.absolute()} if given.against else {})
        releases = {
            name: Parties(Path(tempfile.mkdtemp(dir=scratch)), source) for name, source in sources.items()
        }
        ports = {name: prepare(parties, given.preset) for name, parties in releases.items()}
        runs = {(case, release): [] for case in given.cases for release in releases}
        for _ in range(given.repeats):
            for (case, release), results in runs.items():
                results.append(measure(releases[release], *CASES[case], ports[release]))
                print(case, release, np.round(results[-1][:2], 1), file=sys.stderr)
    rows = []
    for (case, release), results in runs.items():
        seconds, cpu, models = zip(*results, strict=True)
        is_same = set(models) == {runs[given.cases[0], release][0][2]}
        rows.append([case, release, spread(seconds), spread(cpu), "yes" if is_same else "NO"])
    print_table(["Case", "Release", "Time", "CPU, all parties", "Same model"], rows)


if __name__ == "__main__":
    main()
