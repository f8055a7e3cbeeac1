"""The table of routes, and the OpenAPI document that follows from it."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from bot.api import schemas


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Callable[..., Any]  # It takes a `Caller`, `params` and `body`. Its docstring is the summary.
    gives: type[BaseModel] | str  # This is a model or a media type.
    params: type[schemas.Params] | None = None
    body: type[schemas.Given] | None = None
    status: int = 200
    who: Literal["anyone", "person", "admin"] = "person"
    header: str = ""  # This names an optional header that the handler reads.


_HEADERS = {
    "Idempotency-Key": {"type": "string"},
    "Last-Event-ID": {"type": "string", "pattern": "^[0-9]{0,15}$"},
}


def openapi(routes: list[Route]) -> dict[str, Any]:
    models: set[type[BaseModel]] = {schemas.Problem}
    models |= {route.gives for route in routes if not isinstance(route.gives, str)}
    models |= {route.body for route in routes if route.body}
    ordered = sorted(models, key=lambda model: model.__name__)
    template = "#/components/schemas/{model}"
    _, found = models_json_schema([(model, "validation") for model in ordered], ref_template=template)

    def content(kind: type[BaseModel] | str, media: str = "application/json") -> dict[str, Any]:
        if isinstance(kind, str):
            return {each: {} for each in kind.split()}
        return {media: {"schema": {"$ref": template.format(model=kind.__name__)}}}

    refused = {"description": "Refused", "content": content(schemas.Problem, "application/problem+json")}
    paths = _unlisted_routes(refused)
    for route in routes:
        operation: dict[str, Any] = {
            "summary": (route.handler.__doc__ or "") + " For admins." * (route.who == "admin"),
            "parameters": _parameters(route),
            "responses": {
                str(route.status): {"description": "Done", "content": content(route.gives)},
                "default": refused,
            },
        }
        if route.header:
            operation["parameters"].append(_header(route.header))
        if route.body:
            operation["requestBody"] = {"required": True, "content": content(route.body)}
        if route.who == "anyone":
            operation["security"] = []
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "sayso", "version": version("sayso")},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": found["$defs"],
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer", "description": "From http.tokens"},
                "hook": {"type": "http", "scheme": "bearer", "description": "The hook's own token"},
            },
        },
    }


def _unlisted_routes(refused: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Describe the routes that are not in the table, because they act for no person."""

    def answer(meaning: str) -> dict[str, Any]:
        flags = {"type": "object", "additionalProperties": {"type": "boolean"}}
        return {"description": meaning, "content": {"application/json": {"schema": flags}}}

    def probe(summary: str, responses: dict[str, Any]) -> dict[str, Any]:
        return {"get": {"summary": summary, "security": [], "responses": responses}}

    name = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
    hook = {
        "summary": "Start an investigation of an alert.",
        "security": [{"hook": []}],
        "parameters": [name, _header("Idempotency-Key")],
        "requestBody": {"required": True, "content": {"application/json": {"schema": {}}}},
        "responses": {"202": answer("Stored"), "default": refused},
    }
    ready = {"200": answer("Ready"), "503": answer("Not ready")}
    readyz = probe("Whether this process can take traffic, and which kinds of part are failing.", ready)
    about = "If this is given, the answer is 503 while any part fails, and not only the database"
    readyz["get"]["parameters"] = [
        {"name": "all", "in": "query", "required": False, "description": about, "schema": {"type": "string"}}
    ]
    page = {"200": {"description": "The page", "content": {"text/html": {}}}}
    return {
        "/": probe("The console.", page),
        "/login": probe("The console's sign-in page. Fetching it uses no link up.", page),
        "/healthz": probe("Whether the process is up.", {"200": answer("Up")}),
        "/readyz": readyz,
        "/hooks/{name}": {"post": hook},
    }


def _header(name: str) -> dict[str, Any]:
    return {"name": name, "in": "header", "required": False, "schema": _HEADERS[name]}


def _parameters(route: Route) -> list[dict[str, Any]]:
    fields = route.params.model_json_schema()["properties"] if route.params else {}
    in_path = {name: f"{{{name}}}" in route.path for name in fields}
    return [
        {
            "name": name,
            "in": "path" if in_path[name] else "query",
            "required": in_path[name],
            "schema": schema,
        }
        for name, schema in fields.items()
    ]
