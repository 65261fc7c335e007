"""Generates the self-contained OpenAPI document from the route table."""

import inspect
from collections import defaultdict
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.responses import Response
from starlette.routing import compile_path

from ..inference.bundle import SUICIDE_LEVELS
from .limits import MAX_ARRAY_LENGTH, MAX_BODY_BYTES
from .routes import OPERATIONS
from .routing import Operation
from .schemas import Problem, StringId

type Json = dict[str, Any]

_ERRORS = {
    401: "The credential is missing or invalid.",
    403: "`reviewer` is the name of a named moderator, and the session is not theirs.",
    404: "Not found.",
    408: "The request body timed out.",
    409: "The alert has changed since the reviewer read it, or another reviewer has taken it. Nothing was applied.",
    413: f"The body is over {MAX_BODY_BYTES:,} bytes, or the array over {MAX_ARRAY_LENGTH:,} records.",
    422: "The request is invalid. Nothing was applied.",
    429: "The server is overloaded. Nothing was applied: retry.",
    503: "The store is unavailable. Retry with the same message IDs.",
}


class _DocumentBuilder:
    def __init__(self) -> None:
        self.components: Json = {}

    def build_schema(self, annotation: object) -> Json:
        [schema], components = msgspec.json.schema_components([annotation], ref_template="#/components/schemas/{name}")
        self.components |= components
        return schema

    def build_content(self, annotation: object) -> Json:
        if annotation is Response:
            return {"content": {"text/plain": {"schema": {"type": "string"}}}}
        return {"content": {"application/json": {"schema": self.build_schema(annotation)}}}

    def build_operation(self, operation: Operation, path_names: list[str]) -> Json:
        types, errors = inspect.get_annotations(operation.handler), set(operation.errors)
        parameters = [
            {"name": name, "in": "path", "required": True, "schema": self.build_schema(StringId)} for name in path_names
        ]
        if query := types.get("query"):
            properties = msgspec.json.schema(query)["$defs"][query.__name__]["properties"]
            parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in properties.items()]
        result: Json = {"operationId": operation.name, "summary": inspect.getdoc(operation.handler), "security": []}
        if operation.credentials:
            errors |= {401, 429}
            result["security"] = [{"token" if kind == "token" else "console": []} for kind in operation.credentials]
        if "key" in operation.credentials:
            errors.add(503)
        if parameters:
            errors.add(422)
            result["parameters"] = parameters
        if "body" in types:
            errors |= {408, 413, 422}
            required = bool(operation.body_schema) or any(
                item.required for item in msgspec.structs.fields(types["body"])
            )
            result["requestBody"] = {"required": required} | self.build_content(operation.body_schema or types["body"])
        if types["return"] is None:
            result["responses"] = {"204": {"description": "Success."}}
        else:
            result["responses"] = {"200": {"description": "Success."} | self.build_content(types["return"])}
        problem = self.build_content(Problem)
        result["responses"] |= {str(code): {"description": _ERRORS[code]} | problem for code in sorted(errors)}
        return result


def build_openapi_document() -> Json:
    builder, paths = _DocumentBuilder(), defaultdict[str, Json](dict)
    for operation in OPERATIONS:
        _, path, converters = compile_path(operation.path)
        paths[path][operation.method.lower()] = builder.build_operation(operation, list(converters))
    for name in ("Assessment", "Evidence"):  # the bundle defines these labels, so the structs only declare `str`
        builder.components[name]["properties"]["voice"] = {"enum": ["self", "other", "news", None], "default": None}
    for name in ("Assessment", "Alert"):
        builder.components[name]["properties"]["suicide_level"] = {"enum": [*SUICIDE_LEVELS, None], "default": None}
    bearer = {"type": "http", "scheme": "bearer"}
    schemes = {"token": bearer, "console": bearer | {"description": "A session key, or a sign-in link's code."}}
    description = "Signals for a person to review, never a diagnosis."
    return {
        "openapi": "3.1.0",
        "info": {"title": "erisk-edge", "version": version("erisk-edge"), "description": description},
        "paths": dict(paths),
        "components": {"schemas": builder.components, "securitySchemes": schemes},
    }
