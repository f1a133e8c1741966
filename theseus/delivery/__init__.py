"""Alert delivery: each alert in the outbox is retried until its destination accepts it."""

from theseus.delivery.backlog import UndeliveredAlerts, list_undelivered
from theseus.delivery.destination import Destination, build_routes, list_destination_keys
from theseus.delivery.dispatcher import OutboxDispatcher
from theseus.delivery.event_formatter import EventDescription, describe_event
from theseus.delivery.outcome import DeliveryFailure, DeliveryResult
from theseus.delivery.sender import send_test_alert
from theseus.delivery.validation import validate_destination, validate_plan_destinations

__all__ = [
    "DeliveryFailure",
    "DeliveryResult",
    "Destination",
    "EventDescription",
    "OutboxDispatcher",
    "UndeliveredAlerts",
    "build_routes",
    "describe_event",
    "list_destination_keys",
    "list_undelivered",
    "send_test_alert",
    "validate_destination",
    "validate_plan_destinations",
]
