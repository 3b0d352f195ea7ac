"""A streaming online learner for structured prediction from bandit feedback."""
