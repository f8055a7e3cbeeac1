"""Checks calls against a server's full JSON Schema, and simplifies that schema for models."""

from collections.abc import Iterator, Mapping
from typing import Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from runtime.mcp.text import as_json, brief
from runtime.secrets import Secrets

Schema = dict[str, Any]

_MOST_NODES, _LONGEST = 2_000, 40_000
_KEPT = ("type", "enum", "const", "default")
# These keywords move into the description, because llama.cpp fails on many valid uses of them.
_TOLD = (
    *("format", "pattern", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
)


class Unusable(Exception):
    pass


def _pattern(validator: object, pattern: str, value: object, schema: object) -> Iterator[ValidationError]:
    """Check a pattern with `regex`, which reads JavaScript's syntax and can be given a time limit."""
    if isinstance(value, str) and not regex.search(pattern, value, timeout=0.2):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


class Checker:
    def __init__(self, schema: Mapping[str, Any], *, formats: bool = False) -> None:
        """Raises `Unusable`."""
        if not isinstance(schema.get("$schema", ""), str):
            raise Unusable("its $schema is not a string")
        draft: Any = validators.validator_for(schema, default=Draft202012Validator)
        try:
            draft.check_schema(dict(schema), format_checker=None)
        except SchemaError as error:
            raise Unusable(f"its schema is invalid at {error.json_path}: {error.message}") from None
        self._validator = validators.extend(draft, {"pattern": _pattern})(  # type: ignore[no-untyped-call]
            # With $schema, a reference to the root would go back to the stock validator.
            {key: value for key, value in schema.items() if key != "$schema"},
            registry=Registry(),  # The default registry would fetch remote references.
            format_checker=FormatChecker() if formats else None,
        )

    def fault(self, value: object) -> str:
        try:
            error = best_match(self._validator.iter_errors(value))
        except Exception as failure:  # A server's schema can make the validator raise nearly anything.
            return f"the server's schema could not be applied ({type(failure).__name__}: {failure})"
        if not error:
            return ""
        return f"{error.json_path}: {error.message}" if error.absolute_path else str(error.message)


def portable(schema: Schema, secrets: Secrets) -> Schema:
    """Simplify a schema that `Checker` accepted, so that every provider takes it. Raises `Unusable`."""
    top = _Simplifier(schema, secrets).simplify(schema, ("#",))
    kinds = top.get("type", "object")
    if "object" not in ([kinds] if isinstance(kinds, str) else kinds):
        raise Unusable("its arguments are not an object")
    properties, required = _flatten(top)
    shown = {"type": "object", "properties": properties, "required": [k for k in required if k in properties]}
    if "additionalProperties" in top and "anyOf" not in top:
        shown["additionalProperties"] = top["additionalProperties"]
    if len(as_json(shown)) > _LONGEST:
        raise Unusable(f"its schema is over {_LONGEST:,} characters long")
    return shown


def _flatten(node: Schema) -> tuple[Schema, list[str]]:
    """Merge the fields of a node's alternatives. A field is required only if they all require it."""
    branches = [_flatten(branch) for branch in node.get("anyOf", ())]
    forms: dict[str, list[Schema]] = {}
    for properties, _ in branches:
        for name, form in properties.items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    either = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in forms.items()}
    always = [name for name in either if all(name in required for _, required in branches)]
    own = {name: form or either.get(name, form) for name, form in node.get("properties", {}).items()}
    return either | own, list(dict.fromkeys([*node.get("required", ()), *always]))


def _merge(base: Schema, more: Schema) -> Schema:
    merged = base | more
    if "properties" in base and "properties" in more:
        fields = base["properties"]
        merged["properties"] = fields | {k: fields.get(k, {}) | v for k, v in more["properties"].items()}
    if "required" in merged:
        merged["required"] = list(dict.fromkeys([*base.get("required", ()), *more.get("required", ())]))
    return merged


class _Simplifier:
    def __init__(self, root: Schema, secrets: Secrets) -> None:
        self._resolver = Registry().resolver_with_root(DRAFT202012.create_resource(root))
        self._secrets = secrets
        self._nodes = 0

    def simplify(self, node: object, inside: tuple[str, ...]) -> Schema:
        """Simplify one node. `inside` holds the references being followed. A repeat allows anything."""
        self._nodes += 1
        if self._nodes > _MOST_NODES:
            raise Unusable(f"its schema has over {_MOST_NODES:,} parts")
        if not isinstance(node, dict):
            return {}
        plain: Schema = {}
        if "$ref" in node and node["$ref"] not in inside:
            plain = self.simplify(self._lookup(node["$ref"]), (*inside, node["$ref"]))
        for part in node.get("allOf", ()):
            plain = _merge(plain, self.simplify(part, inside))
        plain = _merge(plain, self._own(node, inside))
        kinds = plain.get("type", ())
        if "array" in kinds:
            plain.setdefault("items", {})  # OpenAI refuses an array without `items`.
        return plain

    def _own(self, node: Schema, inside: tuple[str, ...]) -> Schema:
        own = {key: node[key] for key in _KEPT if key in node}
        limits = ", ".join(f"{key}: {as_json(node[key])}" for key in _TOLD if key in node)
        said = brief(node.get("description", ""), self._secrets, 1_000)
        if limits:
            said = f"{said} ({brief(limits, self._secrets, 300)})".strip()
        if said:
            own["description"] = said
        if "properties" in node:
            fields = node["properties"].items()
            own["properties"] = {k: self.simplify(v, inside) for k, v in fields if v is not False}
        if isinstance(node.get("required"), list):
            own["required"] = node["required"]
        if isinstance(node.get("items"), dict) and "prefixItems" not in node:
            own["items"] = self.simplify(node["items"], inside)
        if "additionalProperties" in node and "patternProperties" not in node:
            more = node["additionalProperties"]
            own["additionalProperties"] = more is not False and (self.simplify(more, inside) or True)
        if branches := node.get("anyOf") or node.get("oneOf"):
            own["anyOf"] = [self.simplify(branch, inside) for branch in branches]
        return own

    def _lookup(self, reference: str) -> object:
        try:
            return self._resolver.lookup(reference).contents
        except Unresolvable:
            raise Unusable(f"its schema refers to {reference}, which is not part of it") from None
