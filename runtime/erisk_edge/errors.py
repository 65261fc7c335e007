"""Exception classes. Error messages name the cause and never contain message text."""


class EriskError(Exception):
    """The base class of expected errors."""


class InputError(EriskError, ValueError):
    """An invalid message, file or setting."""


class BundleError(EriskError):
    """A model bundle that is missing, corrupt or of a newer format."""


class AlertChangedError(InputError):
    """A review conflicts with a change made to the alert after the reviewer read it."""


class OverloadError(EriskError):
    """A queue limit was exceeded. Nothing was applied, so the call can be retried."""


class StoreError(EriskError):
    """A store that cannot be opened, read or written."""


class StoreTimeoutError(StoreError):
    """A lock or the database did not respond within its timeout."""


class PurgeError(StoreError):
    """Erased rows are deleted, but copies of them remain in a SQLite store's files."""
