"""Our versions of the paper's Figures 2, 3 and 4: means over seeds, with one standard deviation."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.paper.experiments import CLASSES, PRESETS

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7")
MARKERS = "os^"

Panel = Callable[[Axes, pd.DataFrame], None]


def draw(rows: pd.DataFrame, out: Path) -> None:
    scores = [
        partial(_bars, "delivered accuracy", "Test accuracy"),
        partial(_bars, "delivered f1", "Test macro F1"),
    ]
    _figure(rows, scores).savefig(out / "paper-scores.png")
    _figure(rows, [partial(_bars, "influence", "Influence")]).savefig(out / "paper-influence.png")
    _figure(rows, [_payments], height=3.4).savefig(out / "paper-payments.png")


def _figure(rows: pd.DataFrame, panels: Sequence[Panel], height: float = 2.5) -> Figure:
    """A column for each preset, and a row for each panel and number of members."""
    lines = [(count, panel) for count in sorted(CLASSES, reverse=True) for panel in panels]
    figure = Figure((11, height * len(lines)), dpi=90, layout="constrained")
    for (count, panel), line in zip(
        lines, figure.subplots(len(lines), len(PRESETS), sharey="row"), strict=True
    ):
        for preset, axes in zip(PRESETS, line, strict=True):
            panel(axes, rows[(rows["members"] == count) & (rows["preset"] == preset)])
            axes.set_title(f"{count} members, {preset} preset", loc="left", fontsize=10)
            axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize=9)
    return figure


def _bars(column: str, title: str, axes: Axes, rows: pd.DataFrame) -> None:
    bids, width = rows["bids"].unique(), 0.8 / rows["member"].nunique()
    for index, (member, own) in enumerate(rows.groupby("member")):
        values, x = (
            own.groupby("bids", sort=False)[column],
            np.arange(len(bids)) - 0.4 + width * (index + 0.5),
        )
        axes.bar(x, values.mean(), width, yerr=values.std(), color=COLOURS[index], label=f"member {member}")
        if column.startswith("delivered"):
            alone = own[column.replace("delivered", "solo")].mean()
            axes.hlines(
                [alone] * len(x), x - width / 2, x + width / 2, "black", label=None if index else "alone"
            )
    axes.set_xticks(range(len(bids)), bids)
    axes.set(xlabel="Bids", ylabel=title, ylim=(0, 1))


def _payments(axes: Axes, rows: pd.DataFrame) -> None:
    tens = rows[rows.groupby("bids")["bid"].transform("max") == 10]
    for colour, (bids, market) in zip(COLOURS, tens.groupby("bids", sort=False), strict=False):
        axes.plot([], [], color=colour, label=f"bids {bids}")
        for marker, (_, own) in zip(MARKERS, market.groupby("member"), strict=False):
            x, y = own["payment"], own["delivered f1"]
            axes.errorbar(x.mean(), y.mean(), y.std(), x.std(), marker, color=colour)
    for marker, member in zip(MARKERS, rows["member"].unique(), strict=False):
        axes.plot([], [], marker, color="grey", label=f"member {member}")
    axes.axvline(0, color="lightgrey", zorder=0)
    axes.set(xlabel="Payment (negative receives)", ylabel="Test macro F1")
