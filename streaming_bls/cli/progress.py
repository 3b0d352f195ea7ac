"""Showing long work as it goes, and a simulation's report."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from streaming_bls.cli.output import METRIC_NAMES, note, print_rows
from streaming_bls.progress import Report

if TYPE_CHECKING:
    from rich.progress import Progress

    from streaming_bls.simulation.sentence_scores import SentenceScores

_ROWS = 10
_BAR_WIDTH = 24
_LINE_EVERY_S = 5.0


@contextmanager
def stages() -> Iterator[Report]:
    """A live bar on a terminal. Elsewhere, a line every few seconds, so quick work prints none."""
    bar = _new_bar()
    task, printed_s = bar.add_task("Starting", total=None), time.monotonic()

    def report(stage: str, done: int, total: int) -> None:
        nonlocal printed_s
        bar.update(task, description=stage, completed=done * bool(total), total=total or 1)
        if bar.disable and time.monotonic() - printed_s >= _LINE_EVERY_S:
            printed_s = time.monotonic()
            note(f"{stage}: {done:,} of {total:,}" if total else stage)

    with bar:
        yield report


@contextmanager
def progress_table(total: int, metric: str) -> Iterator[Callable[["SentenceScores"], None]]:
    """A function that adds a row for each tenth of the run, over a live bar on a terminal."""
    bar = _new_bar()
    task = bar.add_task("Streaming", total=total)
    printed, highest_loss, printed_at = 0, 0.0, time.monotonic()

    def watch(scores: "SentenceScores") -> None:
        nonlocal printed, highest_loss, printed_at
        bar.update(task, completed=len(scores))
        if not len(scores):
            printed_at = time.monotonic()
            note(f"{'sentences':>11} {'a second':>9} {METRIC_NAMES[metric]:>9}  recent loss")
        if len(scores) * _ROWS // total == printed * _ROWS // total:
            return
        recent, now = len(scores) - printed, time.monotonic()
        loss = scores.recent_loss(recent)
        highest_loss = max(highest_loss, loss)
        drawn = "#" * round(_BAR_WIDTH * loss / (highest_loss or 1))
        rate = recent / (now - printed_at)
        note(f"{len(scores):>11,} {rate:>9,.0f} {scores.score:>9.2f}  {loss:.4f} {drawn}")
        printed, printed_at = len(scores), now

    with bar:
        yield watch


def print_summary(summary: Mapping[str, Any]) -> None:
    metric = METRIC_NAMES[summary["metric"]]
    formats = {
        "reference_score": (f"{metric}, frozen reference", ".2f"),
        "score": (f"{metric}, progressive", ".2f"),
        "final_score": (f"{metric}, last tenth", ".2f"),
        "own_score": (f"{metric}, the loop's own outputs", ".2f"),
        "dev_score": (f"{metric}, best on the dev set", ".2f"),
        "las": ("LAS, progressive", ".2f"),
        "cumulative_loss": ("cumulative loss", ",.1f"),
        "calibration_error": ("calibration error", ".4f"),
        "sentences": ("sentences", ","),
        "tokens": ("tokens", ","),
        "learned": ("events learned", ","),
        "mean_staleness": ("mean staleness, sentences", ",.1f"),
        "wall_seconds": ("seconds", ",.2f"),
        "cpu_seconds": ("CPU seconds", ",.2f"),
    }
    rows = {
        title: format(summary[key], style)
        for key, (title, style) in formats.items()
        if summary.get(key) is not None
    }
    rows |= {key: f"{summary[key]:,}" for key in ("rejected", "unlogged") if summary.get(key)}
    for number, part in enumerate(summary.get("parts", ()), 1):
        against = f"{part['score']:.2f} against {part['reference_score']:.2f}"
        rows[f"{metric}, {number}. {part['file']}"] = against
    print_rows(rows)


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)
