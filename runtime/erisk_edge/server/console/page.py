"""Serves the console's static files, which are public and contain no data."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from ..responses import JsonResponse, build_error_response, build_json_response

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir() if path.suffix in _MEDIA_TYPES}
_PAGE_HEADERS = {
    # Trusted Types makes the browser itself refuse to turn a string into markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


async def _redirect_to_console(_: Request) -> Response:
    return RedirectResponse("console/")


async def _get_static_file(request: Request) -> Response | JsonResponse:
    if (path := _FILES.get(request.path_params.get("name", "index.html"))) is None:
        return build_error_response(404, "no such file")
    return Response(path.read_bytes(), headers=_PAGE_HEADERS, media_type=_MEDIA_TYPES[path.suffix])


def build_page_routes(demo: bool) -> list[Route]:
    return [
        *(Route(path, _redirect_to_console) for path in ("/", "/console")),
        Route("/console/info.json", build_json_response({"demo": demo}), methods=["GET"]),
        *(Route(path, _get_static_file) for path in ("/console/", "/console/{name}")),
    ]
