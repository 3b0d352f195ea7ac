from tests.support.data_plane import start
from tests.support.kafka import kafka, log_settings

__all__ = ["kafka", "log_settings", "start"]
