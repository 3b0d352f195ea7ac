"""The learning curve of a simulation."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from streaming_bls.errors import FileError, SettingsError
from streaming_bls.simulation.report import Counts, Report

_FORMATS = (".png", ".svg", ".pdf")
_POINTS = 200
_WINDOWS = 12
_METRICS = {"accuracy": "Accuracy", "f1": "F1", "uas": "UAS", "bleu": "BLEU"}


def check_plot(path: Path) -> None:
    """Refuse now what would fail after the simulation."""
    if find_spec("matplotlib") is None:
        raise SettingsError("--plot needs matplotlib: pip install matplotlib")
    if path.suffix.lower() not in _FORMATS:
        raise FileError(path, f"a plot's name ends in {', '.join(_FORMATS)}")


def curve(report: Report, counts: Counts, window: int) -> tuple[list[int], list[float]]:
    """Numbers of sentences played, and the score over the `window` sentences before each."""
    sums = np.vstack([np.zeros_like(counts[0]), counts.cumsum(axis=0)])
    ends = np.unique(np.ceil(np.linspace(0, len(counts), _POINTS + 1)[1:]).astype(int)).tolist()
    stretches = [sums[end] - sums[max(0, end - window)] for end in ends]
    return ends, [report.metric.score(stretch.tolist()) for stretch in stretches]


def plot_curve(report: Report, path: Path, title: str, switches: Sequence[int] = ()) -> None:
    """Draw the scores against the reference's, with a line where the stream changes file."""
    from matplotlib.figure import Figure

    counts = report.counts
    window = max(1, len(counts) // _WINDOWS)
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    recent = f"last {window:,} sentences"
    axes.plot(*curve(report, counts, window), color="C0", label=f"Shown, {recent}")
    axes.plot(*curve(report, counts, len(counts)), "--", color="C0", label="Shown, progressive")
    if report.own is not None:
        axes.plot(*curve(report, report.own.counts, window), color="C2", label=f"Own, {recent}")
    if report.reference_counts is not None:
        frozen = curve(report, report.reference_counts, window)
        axes.plot(*frozen, color="0.5", label=f"Frozen reference, {recent}")
    if report.dev_scores:
        axes.plot(*zip(*report.dev_scores.items(), strict=True), ".-", color="C1", label="Dev set")
    for switch in switches:
        axes.axvline(switch, color="0.7", linestyle=":")
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="Sentences", ylabel=_METRICS[report.metric.name])
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    try:
        figure.savefig(path, dpi=130)
    except OSError as error:
        raise FileError(path, f"cannot write: {error.strerror}") from error
