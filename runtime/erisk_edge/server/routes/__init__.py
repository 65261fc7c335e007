"""HTTP route handlers. The first line of a handler's docstring is its OpenAPI summary."""

from . import alerts, console, messages, operations, subjects

OPERATIONS = [*messages.routes, *subjects.routes, *alerts.routes, *console.routes, *operations.routes]
