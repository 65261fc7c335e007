"""Plots AUC against time per message."""

from math import log
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from .results import BenchmarkReport
from .systems import BASELINE, LABELS


def draw_chart(run: BenchmarkReport, path: Path) -> None:
    """Plot each system that has an AUC. The suffix of `path` selects the format."""
    figure = Figure((7.5, 4), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Microseconds a message, on one thread (less is better)")
    axes.set_ylabel("Ideation ROC AUC (more is better)")
    points = [(system.single.mean_us, system.auc, name) for name, system in run.systems.items() if system.auc]
    for time, auc, name in points:
        color, weight = ("#c2410c", "bold") if name == BASELINE else ("#334155", "normal")
        axes.plot(time, auc, "o", color=color, markersize=9 if name == BASELINE else 7)
        others = [(abs(log(other[0] / time)), other[1]) for other in points if other[2] != name]
        offset = (0, -17 if others and min(others)[1] > auc else 10)  # away from the nearest system
        axes.annotate(
            LABELS[name], (time, auc), offset, textcoords="offset points", ha="center", color=color, weight=weight
        )
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.margins(0.2, 0.15)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.hashsalt": "erisk-edge"}):  # reproducible output
        figure.savefig(path, metadata={"Date": None})
