"""Routes for operators."""

import asyncio
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from ...errors import StoreError
from ...results import Backlog
from .. import limits
from ..metrics import CONTENT_TYPE
from ..routing import AppContext, RouteTable
from ..schemas import Health

routes = RouteTable()


@routes.add_route("GET", "/healthz", "health", credentials=(), errors=())
async def check_liveness(context: AppContext) -> Health:
    """Check that the process is running, without accessing the store."""
    return Health("ok")


@routes.add_route("GET", "/readyz", "readiness", credentials=())
async def check_readiness(context: AppContext) -> Health:
    """Check that the store accepts writes."""
    if not await context.health.check_status():
        raise HTTPException(503, "the store does not accept writes: see the server's log")
    return Health("ok")


async def _read_backlog(context: AppContext) -> Backlog | None:
    try:
        async with asyncio.timeout(limits.PROBE_TIMEOUT_SECONDS):
            return await context.executor.run_blocking(context.monitor.backlog)
    except StoreError, TimeoutError:
        return None


@routes.add_route("GET", "/metrics", errors=())
async def get_metrics(context: AppContext) -> Response:
    """Read the Prometheus metrics."""
    backlog, is_writable = await asyncio.gather(_read_backlog(context), context.health.check_status())
    exposition = context.metrics.render_exposition(is_writable and backlog is not None, backlog)
    return Response(exposition, media_type=CONTENT_TYPE)


@routes.add_route("GET", "/openapi.json", errors=())
def get_openapi(context: AppContext) -> dict[str, Any]:
    """Read this document."""
    from ..openapi import build_openapi_document  # rarely requested, and importlib.metadata is slow to import

    return build_openapi_document()
