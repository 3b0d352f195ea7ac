"""Reading and writing corpora. docs/files.md describes the formats."""

from streaming_bls.corpora.document import Document
from streaming_bls.corpora.reading import read_document, read_examples, read_labels
from streaming_bls.corpora.writing import write_examples

__all__ = ["Document", "read_document", "read_examples", "read_labels", "write_examples"]
