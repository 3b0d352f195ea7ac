"""How long work tells whoever waits for it how far it has come."""

from collections.abc import Callable

# A stage, how much of it is done, and of how much; 0 if that is not known. It is called often.
Report = Callable[[str, int, int], object]
Note = Callable[[str], object]  # Takes a line for the user.


def silently(stage: str, done: int, total: int) -> None:
    """For work that nobody watches."""
