"""A small hierarchical phrase-based translation system (Chiang 2007)."""
