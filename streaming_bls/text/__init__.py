"""From raw text to sentences of tokens, in the way of a model's training data."""
