"""The command `estimate`, which judges a model from a loop's log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from streaming_bls.cli.output import AsJson, note, print_json, print_rows
from streaming_bls.cli.progress import stages
from streaming_bls.settings.fields import about
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.offline import Selection

if TYPE_CHECKING:
    from streaming_bls.offline.evaluation import OfflineEvaluation

_ESTIMATORS = {"ips": "IPS", "self_normalised": "self-normalised", "doubly_robust": "doubly robust"}


def command(
    selection: Selection,
    log: LogSettings,
    *,
    model: Annotated[Path, about("The model to judge.")],
    answers: Annotated[
        Literal["sampled", "best"] | None,
        about("The outputs whose loss is estimated. Default: sampled for el, pr and ce."),
    ] = None,
    json: AsJson = False,
) -> None:
    """Judge a model by a loop's log, before it is served.

    Outputs that el, pr or ce sampled give estimates of its loss, with 95% intervals. Marks give
    bounds on its accuracy. A log that supports neither is refused.
    """
    from streaming_bls.offline.evaluation import evaluate
    from streaming_bls.offline.logged_feedback import LoggedFeedback
    from streaming_bls.warm_up import compilation_progress

    with (
        stages() as report,
        LoggedFeedback(log, selection, note, report) as logged,
        compilation_progress(note),
    ):
        learner = logged.take_model(model)
        found = evaluate(learner, logged.batches(), answers)
    if json:
        print_json(_summary(found))
    else:
        print_rows(_rows(found))


def _summary(found: "OfflineEvaluation") -> dict[str, Any]:
    loss, bounds = found.loss, found.bounds
    intervals = {name: getattr(loss, name)._asdict() for name in _ESTIMATORS} if loss else {}
    accuracy = ("tokens", "lower", "upper", "shown")
    return {
        "events": found.events,
        "loss": loss and {"answers": found.answers} | loss._asdict() | intervals,
        "refusal": found.refusal,
        "accuracy": bounds and {name: getattr(bounds, name) for name in accuracy},
    }


def _rows(found: "OfflineEvaluation") -> dict[str, str]:
    loss, bounds = found.loss, found.bounds
    rows = {"events": f"{found.events:,}"}
    if bounds is not None:
        rows["accuracy"] = (
            f"{bounds.lower:.2f} to {bounds.upper:.2f} over {bounds.tokens:,} judged tokens "
            f"(the log's own outputs: {bounds.shown:.2f})"
        )
    if loss is None:
        return rows | {"loss": f"no estimate: {found.refusal}"}
    rows["loss"] = f"of the model's {found.answers} outputs (the log's own: {loss.shown:.4f})"
    for name, title in _ESTIMATORS.items():
        estimate, low, high = getattr(loss, name)
        rows[f"  {title}"] = f"{estimate:.4f} (95%: {low:.4f} to {high:.4f})"
    rows["  support"] = (
        f"{loss.effective_events:,.0f} effective events of {loss.events:,}, "
        f"mean weight {loss.coverage:.2f}"
    )
    return rows
