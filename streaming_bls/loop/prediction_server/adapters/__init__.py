"""Other tools' protocols, over the same routes, keys and limits."""
