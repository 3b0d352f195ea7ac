"""Reading what earlier releases stored in ways that today's code no longer does."""

from streaming_bls.storage.container import view_tensors

_SUSPICION, _NAME, _DISTRUSTED_FROM = 5, 6, 7.0


def distrusted_in_weights(data: bytes) -> list[str]:
    """Format 2 kept reviewers among a snapshot's tensors: a row of sums, then of code points."""
    return [
        "".join(chr(int(code)) for code in row[_NAME:] if code)
        for row in view_tensors(data).get("reviewers.values", ())
        if row[_SUSPICION] >= _DISTRUSTED_FROM
    ]
