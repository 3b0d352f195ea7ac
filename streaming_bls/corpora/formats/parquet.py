"""Parquet and Arrow, as Hugging Face datasets writes them, with tags named by the file's schema."""

import json
from typing import Any

from streaming_bls.corpora.document import Document, Record, Source
from streaming_bls.corpora.records import read_records

_PARQUET = b"PAR1"


def recognises(source: Source) -> bool:
    return source.data.startswith(_PARQUET + b"\x15") or source.path.suffix in (
        ".parquet",
        ".arrow",
    )


def read(source: Source) -> Document:
    return read_records(source, records_in(source))


def records_in(source: Source) -> list[Record]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        cause = "reading Parquet or Arrow needs pyarrow: pip install 'streaming-bls[parquet]'"
        raise source.error(cause) from error
    content = pyarrow.BufferReader(source.data)
    try:
        if source.data.startswith(_PARQUET):
            table = pyarrow.parquet.ParquetFile(content).read(use_threads=False)
        else:
            table = pyarrow.ipc.open_stream(content).read_all()
        schema = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
        rows = table.to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise source.error("this is not Parquet or Arrow, or it is cut short") from error
    features = schema.get("info", {}).get("features")
    return [(at, _named(row, features)) for at, row in enumerate(rows, 1)]


def _named(value: Any, feature: Any) -> Any:
    """The value with each `ClassLabel` number replaced by its name. -1 is for no label."""
    if isinstance(feature, list) and feature:
        feature = {"feature": feature[0]}
    if not isinstance(feature, dict):
        return value
    if feature.get("_type") == "ClassLabel" and isinstance(value, int):
        return feature["names"][value] if 0 <= value < len(feature["names"]) else ""
    if isinstance(value, list):
        return [_named(item, feature.get("feature", feature)) for item in value]
    if isinstance(value, dict):
        fields = feature["feature"] if "_type" in feature and "feature" in feature else feature
        return {key: _named(item, fields.get(key)) for key, item in value.items()}
    return value
