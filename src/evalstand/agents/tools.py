"""A Python function as a tool: its JSON schema, and calling it with a model's arguments."""

import inspect
import re
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from evalstand.authoring.blocking import answer_of
from evalstand.authoring.context import Context
from evalstand.authoring.scoring import name_of
from evalstand.base.errors import UsageError

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


@dataclass(frozen=True)
class Tool:
    name: str
    function: Callable[..., Any]
    takes_ctx: bool
    description: str
    parameters: dict[str, Any]

    @property
    def offer(self) -> dict[str, Any]:
        about = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": about}

    async def call(self, arguments: dict[str, Any], ctx: Context) -> Any:
        from jsonschema import Draft202012Validator
        from jsonschema.exceptions import best_match

        if fault := best_match(Draft202012Validator(self.parameters).iter_errors(arguments)):
            raise TypeError(f"{'.'.join(map(str, fault.absolute_path)) or 'arguments'}: {fault.message}")
        return await answer_of(self.function, **arguments, **({"ctx": ctx} if self.takes_ctx else {}))


def tool_of(function: Any) -> Tool:
    if not callable(function) or not re.fullmatch(r"[\w-]{1,64}", name := name_of(function), re.ASCII):
        raise UsageError(f"Each of tools must be a function with a name, not {reprlib.repr(function)}. Use def.")
    inner = function.func if isinstance(function, partial) else function
    parameters = dict(inspect.signature(function).parameters)
    for bound in function.keywords if isinstance(function, partial) else ():
        parameters.pop(bound, None)
    takes_ctx, properties = parameters.pop("ctx", None) is not None, {}
    for key, parameter in parameters.items():
        try:
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError("a model gives each argument by its own name")
            properties[key] = _schema_of(_resolved(parameter.annotation, inner))
        except (TypeError, NameError, RecursionError) as error:
            raise UsageError(
                f"Tool {name!r} cannot take `{parameter}`: {error}. Use named parameters of str, int, float, bool, "
                "list, dict, Literal, TypedDict or their unions."
            ) from None
    required = [key for key, parameter in parameters.items() if parameter.default is parameter.empty]
    return Tool(name, function, takes_ctx, inspect.getdoc(inner) or "", _object(properties, required))


def _resolved(annotation: Any, function: Any) -> Any:
    """One at a time, since the annotations of `ctx` and of the result may name what only a type checker imports."""
    holder = type("Holder", (), {"__annotations__": {"value": annotation}})
    names = getattr(inspect.unwrap(function), "__globals__", {})
    return get_type_hints(holder, names, include_extras=True)["value"]


def _schema_of(hint: Any) -> dict[str, Any]:
    origin, inner = get_origin(hint) or hint, get_args(hint)
    if hint is Any or hint is inspect.Parameter.empty:
        return {}
    if origin is Annotated:
        description = " ".join(each for each in inner[1:] if isinstance(each, str))
        return _schema_of(inner[0]) | ({"description": description} if description else {})
    if origin is Literal and all(type(each) in _TYPES for each in inner):
        kinds = {_TYPES[type(each)] for each in inner}
        return ({"type": kinds.pop()} if len(kinds) == 1 else {}) | {"enum": list(inner)}
    if origin in (Union, UnionType):
        return {"anyOf": [_schema_of(each) for each in inner]}
    if origin in (list, Sequence):
        return {"type": "array", "items": _schema_of(inner[0]) if inner else {}}
    if origin in (dict, Mapping):
        return {"type": "object"} | ({"additionalProperties": _schema_of(inner[1])} if inner else {})
    if is_typeddict(hint):
        fields = {key: _schema_of(each) for key, each in get_type_hints(hint).items()}
        return _object(fields, [key for key in fields if key in hint.__required_keys__])
    if hint in _TYPES:
        return {"type": _TYPES[hint]}
    raise TypeError(f"JSON has no {getattr(hint, '__name__', hint)}")


def _object(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
