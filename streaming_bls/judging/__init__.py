"""Reading each feedback event once, whole, before anything uses it."""

from streaming_bls.judging.judge import Judge

__all__ = ["Judge"]
