"""Label Studio's JSON and JSON-MIN exports. `span_table` reads its CSV, which is JSON-MIN too."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field

from streaming_bls.corpora.annotators import Work, choose_work
from streaming_bls.corpora.document import Document, Record, Source, quoted
from streaming_bls.corpora.record_keys import find_keys
from streaming_bls.corpora.records import checked, read_records


class _Result(Struct):
    id: str | int | None = None  # Of its region.
    type: str = "labels"
    from_name: str = "label"
    to_name: str = "text"
    value: dict[str, Any] = field(default_factory=dict)


class _Annotation(Struct):
    result: list[_Result] | None = []  # None if nothing was ever submitted.
    was_cancelled: bool = False
    skipped: bool = False
    ground_truth: bool = False
    completed_by: int | str | dict[str, Any] | None = None
    updated_at: str | None = None

    @property
    def annotator(self) -> str:
        user = self.completed_by
        return str(user.get("id") if isinstance(user, dict) else user)

    @property
    def spans(self) -> list[_Result]:
        """Relations and choices are results too, and so is what is said about a span."""
        placed = [each for each in self.result or () if "start" in each.value]
        labelled = {each.id for each in placed if each.type == "labels"} - {None}
        return [
            each
            for each in placed
            if each.type.endswith("labels") or (each.type == "taxonomy" and each.id not in labelled)
        ]


class _Task(Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] | None = None
    completions: list[_Annotation] | None = None  # Their name before release 1.0.

    @property
    def finished(self) -> list[_Annotation]:
        """The oldest first. A review's `ground_truth` overrules the others."""
        every = [*(self.annotations or ()), *(self.completions or ())]
        every = [each for each in every if each.result is not None]
        done = [each for each in every if not each.was_cancelled and not each.skipped]
        done = [each for each in done if each.ground_truth] or done
        return sorted(done, key=lambda each: each.updated_at or "")


def recognises(source: Source) -> bool:
    if {"annotation_id", "annotator"} <= source.json_keys:
        return True
    return "data" in source.json_keys and any(
        isinstance(value, dict) and isinstance(value.get("data"), dict)
        for _, value in source.json_values
    )


def read(source: Source) -> Document:
    if "data" not in source.json_keys or "annotation_id" in source.json_keys:
        return read_flat(source, source.json_values)
    tasks = [(at, checked(source, at, value, _Task, "a task")) for at, value in source.json_values]
    results = [span for _, task in tasks for each in task.finished for span in each.spans]
    control = _control(source, results) if source.labelled else None
    for each in results:
        if each.from_name == control and each.type not in ("labels", "taxonomy"):
            cause = f"the control `{control}` gives {quoted(each.type)}, whose offsets are not"
            raise source.error(f"{cause} those of a plain text")
    targets = [each.to_name for each in results if each.from_name == control]
    records = []
    for line, task in tasks:
        record = {"text": _text(source, line, task.data, targets[:1])}
        works: list[Work] = [
            (each.annotator, [span.value for span in each.spans if span.from_name == control])
            for each in task.finished
        ]
        if not source.labelled:
            records.append((line, record))
        elif (spans := choose_work(source, works, line)) is not None:
            records.append((line, record | {"spans": spans}))
    return read_records(source, records, f"the control `{control}`")


def read_flat(source: Source, rows: Iterable[Record]) -> Document:
    """A row for each annotation, which lacks its spans' key if nothing was marked."""
    rows = [(line, checked(source, line, row, dict[str, Any], "a task")) for line, row in rows]
    if not source.labelled or not rows or not (keys := find_keys(source, rows).spans):
        return read_records(source, rows)
    tasks: dict[str, list[Record]] = {}
    for line, row in rows:
        tasks.setdefault(repr(row.get("id", line)), []).append((line, row))
    records = []
    for same in tasks.values():
        works = [
            (
                str(row.get("annotator")),
                checked(source, line, row.get(keys[0]) or [], list, keys[0]),
            )
            for line, row in sorted(same, key=lambda record: str(record[1].get("updated_at")))
            if row.get("annotation_id") not in (None, "")
        ]
        line, row = same[0]
        if (spans := choose_work(source, works, line)) is not None:
            records.append((line, row | {keys[0]: spans}))
    return read_records(source, records)


def _control(source: Source, results: list[_Result]) -> str:
    """The name of the `<Labels>` tag whose spans are the answers."""
    controls = {each.from_name: each.value for each in reversed(results)}
    wanted = source.options.answer_column
    if wanted in controls or (wanted is None and len(controls) < 2):
        return wanted or next(iter(controls), "label")
    readings = {
        f"--answer-column {name}": quoted(it.get("labels") or it.get("taxonomy"))
        for name, it in controls.items()
    }
    raise source.ambiguity("choose the control whose spans are the answers", readings)


def _text(source: Source, line: int, data: dict[str, Any], targets: list[str]) -> Any:
    """A result names the `<Text>` tag, whose key in `data` is often but not always the same."""
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    wanted = source.options.token_column
    for key in [wanted] if wanted else [*targets, "text", *(texts if len(texts) == 1 else ())]:
        if key in texts:
            return texts[key]
    readings = {f"--token-column {key}": quoted(text) for key, text in texts.items()}
    raise source.ambiguity("choose the key of `data` that holds the text", readings, line)
