"""Reading and writing corpora. docs/reference/files.md describes the formats.

`formats` recognises and parses a file, `roles` and `records` say which of its columns or keys is
which, and `checks` judges the sentences that come of it.
"""

from streaming_bls.corpora.document import Document
from streaming_bls.corpora.reading import (
    AS_RECOGNISED,
    Corpus,
    Objects,
    read_corpus,
    read_document,
    read_examples,
    read_labels,
    warn_of_notes,
)
from streaming_bls.corpora.writing import write_examples

__all__ = [
    "AS_RECOGNISED",
    "Corpus",
    "Document",
    "Objects",
    "read_corpus",
    "read_document",
    "read_examples",
    "read_labels",
    "warn_of_notes",
    "write_examples",
]
