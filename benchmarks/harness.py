"""Running a benchmark's jobs so that it can be stopped and continued, and printing its table."""

import argparse
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

REPORTED_SEEDS = (1, 2, 3)
"""Defaults were chosen on seeds 100 and up."""


def arguments(description: str | None, cases: Iterable[str]) -> argparse.Namespace:
    known = list(cases)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--cases", nargs="+", choices=known, default=known)
    parser.add_argument("--seeds", nargs="+", type=int, default=REPORTED_SEEDS)
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks"), help="delete it to start afresh")
    return parser.parse_args()


def remembered(path: Path, job: Callable[[], Any]) -> Any:
    if not path.exists():
        figures = json.dumps(job())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(figures)
    return json.loads(path.read_text())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("|", " | ".join(header), "|")
    print("|---" * len(header) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
