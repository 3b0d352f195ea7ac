from tests.support.data_plane import clock
from tests.support.kafka import kafka, log_settings, settings
from tests.support.trust import stepped

__all__ = ["clock", "kafka", "log_settings", "settings", "stepped"]
