from tests.support.data_plane import clock, start
from tests.support.kafka import kafka, log_settings

__all__ = ["clock", "kafka", "log_settings", "start"]
