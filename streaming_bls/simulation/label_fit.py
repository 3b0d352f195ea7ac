"""Refusing a stream that would teach a live loop that most of its answers are wrong."""

from collections import Counter
from collections.abc import Iterable, Sequence

from streaming_bls.client import Client
from streaming_bls.errors import SettingsError
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Prediction, Request
from streaming_bls.settings.simulation import EngineSettings
from streaming_bls.spec import Spec
from streaming_bls.tasks import task_named

# A stream of the same scheme still has a few labels that the model never met, or lacks a few.
_MOST_FOREIGN = 0.25
_SAMPLED_SENTENCES, _LEAST_SAMPLED_SPANS = 200, 20
_NAMED = 5


def check_labels_fit(
    file: str, stream: Sequence[Example], spec: Spec, room: int, engine: EngineSettings
) -> None:
    """`room` is the number of labels that corrections may bring into the loop."""
    wanted, known = _count(spec, stream), _count(spec, [Example(stream[0].input, [*spec.labels])])
    if len(wanted.keys() - known.keys()) > room and (foreign := _foreign(wanted, known)):
        raise SettingsError(
            f"{file} does not fit the loop, and would teach it that its answers are wrong: "
            f"{foreign}, which the loop lacks; it has {_listed(known)}. See --label and "
            "--keep-types of `train`, or add them with `streaming-bls labels add`"
        )
    if task_named(spec.task).annotation == "spans":
        # The loop may declare types that it never predicts, so its answers must tell.
        sample = [each.input for each in stream[:: len(stream) // _SAMPLED_SENTENCES + 1]]
        requests = [Request(tokens=it.tokens, columns=it.columns, learn=False) for it in sample]
        with Client(str(engine.url), engine.api_key) as client:
            answers = [it for it in client.predict(requests) if isinstance(it, Prediction)]
        given = _count(spec, answers)
        if given.total() >= _LEAST_SAMPLED_SPANS and (foreign := _foreign(given, wanted)):
            raise SettingsError(
                f"{file} does not fit the loop, and would teach it to drop types: of the loop's "
                f"answers, {foreign}, which the stream never has; it has {_listed(wanted)}"
            )


def _count(spec: Spec, holders: Iterable[Example | Prediction]) -> Counter[str]:
    """The tags, or the types of the spans."""
    items = task_named(spec.task).metric.items
    return Counter(str(item.label) for holder in holders for item in sorted(items(holder)))


def _foreign(counts: Counter[str], known: Counter[str]) -> str | None:
    foreign = Counter({label: count for label, count in counts.items() if label not in known})
    if foreign.total() <= _MOST_FOREIGN * counts.total():
        return None
    return f"{foreign.total() / counts.total():.0%} of the labels are such as {_listed(foreign)}"


def _listed(counts: Counter[str]) -> str:
    names = [label for label, _ in counts.most_common(_NAMED)]
    return ", ".join(names) + " and more" * (len(counts) > _NAMED) or "none"
