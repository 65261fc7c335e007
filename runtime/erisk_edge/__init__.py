"""Early signs of depression, anxiety and suicidal thoughts in Spanish chat. A triage aid, never a diagnosis."""

import os

# Must precede the import of onnxruntime, which otherwise sends telemetry and writes a device ID.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from .client import StoreClient
from .errors import AlertChangedError, BundleError, EriskError, InputError, OverloadError, StoreError
from .messages import Message
from .monitor import Monitor
from .results import Alert, Assessment, Mention, to_json

__all__ = [
    "Alert",
    "AlertChangedError",
    "Assessment",
    "BundleError",
    "EriskError",
    "InputError",
    "Mention",
    "Message",
    "Monitor",
    "OverloadError",
    "StoreClient",
    "StoreError",
    "to_json",
]
