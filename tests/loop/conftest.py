from tests.support.data_plane import clock, start
from tests.support.kafka import admin, kafka, log_settings, settings

__all__ = ["admin", "clock", "kafka", "log_settings", "settings", "start"]
