"""Frozen pretrained encoders, which give each word a vector."""

import os

# Neither the hub's client nor ONNX Runtime is to report to its makers.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
