"""Per-request and server-wide limits."""

MAX_BODY_BYTES = 4 * 2**20
MAX_ARRAY_LENGTH = 1000
MAX_REQUESTS_IN_FLIGHT = 2048
MAX_BYTES_IN_FLIGHT = 32 * 2**20
MAX_CONNECTIONS = 4096  # beyond it, each new connection evicts the one idle longest
MAX_HEADER_BYTES = 64 * 2**10
IDLE_TIMEOUT_SECONDS = 10  # from connecting, or from the previous response, until a request's headers are complete
BODY_TIMEOUT_SECONDS = 30
WRITE_TIMEOUT_SECONDS = 60
STORE_THREAD_COUNT = 16
QUEUE_TIMEOUT_SECONDS = 5  # for a free thread
PROBE_TIMEOUT_SECONDS = 3  # below the default scrape timeout of Prometheus
SHUTDOWN_TIMEOUT_SECONDS = 20
MAX_PAGE_PARAMETER = 2**31 - 1  # for `limit` and `offset`
