"""The package's logger. Log records never contain message text."""

import logging
import traceback

from .errors import EriskError

log = logging.getLogger("erisk_edge")


def log_failure(operation: str, error: Exception) -> None:
    if isinstance(error, EriskError):
        log.warning("%s: %s", operation, error)
    else:  # only the traceback: a library's error message may quote its input
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("%s: unexpected %s\n%s", operation, type(error).__name__, frames)
