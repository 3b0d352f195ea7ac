from tests.support.data_plane import clock
from tests.support.trust import stepped

__all__ = ["clock", "stepped"]
