"""Delivery of the outbox to webhooks, Telegram and other notification services."""

from .destination import ACUTE, IMMINENT, ROUTINE, DeliveryError, Destination, Route
from .dispatcher import DeliveryStatus, DestinationStatus, Dispatcher

__all__ = [
    "ACUTE",
    "IMMINENT",
    "ROUTINE",
    "DeliveryError",
    "DeliveryStatus",
    "Destination",
    "DestinationStatus",
    "Dispatcher",
    "Route",
]
