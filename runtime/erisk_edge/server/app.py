"""The ASGI application over one Monitor."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, cast

from starlette.routing import Route, Router

from ..batching import Batcher
from ..errors import StoreError
from ..monitor import Monitor
from ..service.periodic_task import PeriodicTask
from .auth import Authenticator, CredentialSigner
from .console.page import build_page_routes
from .executor import StoreExecutor
from .health import StoreHealth
from .intake import MessageIntake
from .metrics import Metrics
from .middleware import RequestMiddleware
from .routes import OPERATIONS
from .routing import AppContext, ConsoleConfig, Endpoint
from .sessions import SessionRegistry

if TYPE_CHECKING:
    from .workers import WorkerPool

_ERASURE_POLL_SECONDS = 5


def create_app(
    monitor: Monitor, token: str, console: ConsoleConfig | None = None, workers: WorkerPool | None = None
) -> RequestMiddleware:
    console = console or ConsoleConfig(CredentialSigner(token))
    authenticator = Authenticator(token, console.signer)
    batcher = Batcher(cast(Monitor, workers or monitor))
    executor, health = StoreExecutor(), StoreHealth(monitor.check_health)
    metrics = Metrics([risk.name for risk in monitor.manifest.risks], lambda: batcher.waiting)
    intake = MessageIntake(batcher, metrics, workers)
    context = AppContext(monitor, intake, executor, health, SessionRegistry(monitor.store), metrics, console)

    def poll_erasures() -> None:
        with suppress(StoreError):  # requests and /readyz report it
            (workers or monitor).poll_erasures()
            monitor.store.purge_deleted_data()  # returns at once unless an erasure is unfinished

    @asynccontextmanager
    async def manage_lifespan(_: object) -> AsyncIterator[None]:
        erasure_task = PeriodicTask("erasures", poll_erasures, _ERASURE_POLL_SECONDS)
        yield
        await intake.aclose()
        await health.aclose()
        erasure_task.stop()
        executor.shutdown(cancel_futures=True)

    routes = [Route(item.path, Endpoint(item, context), methods=[item.method]) for item in OPERATIONS]
    router = Router([*routes, *build_page_routes(console.demo)], redirect_slashes=False, lifespan=manage_lifespan)
    return RequestMiddleware(router, authenticator, metrics)
