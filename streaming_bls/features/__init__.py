"""Feature extraction: tokenising text and hashing its features."""
