"""doccano's early JSON Lines, where one list has every user's spans. Later ones are plain."""

from typing import Any

from streaming_bls.corpora.annotators import choose_work
from streaming_bls.corpora.document import Document, Source
from streaming_bls.corpora.records import checked, read_records


def recognises(source: Source) -> bool:
    return {"annotations", "annotation_approver"} <= source.json_keys


def read(source: Source) -> Document:
    if not source.labelled or "annotations" not in source.json_keys:
        return read_records(source, source.json_values)
    records = []
    for line, value in source.json_values:
        row = checked(source, line, value, dict[str, Any], "a document")
        works: dict[str, list[Any]] = {}
        for span in checked(source, line, row.get("annotations"), list[dict], "`annotations`"):
            works.setdefault(str(span.get("user")), []).append(span)
        spans = choose_work(source, list(works.items()), line) if works else []
        if spans is not None:
            records.append((line, row | {"annotations": spans}))
    return read_records(source, records)
