"""A verdict on whether an output is valid against a JSON Schema."""

import json
from collections.abc import Mapping
from typing import Any, NoReturn

from evalstand.authoring.scoring import Scorer
from evalstand.base.errors import UsageError
from evalstand.models import Score
from evalstand.scorers.json_field import candidates, documents, unwrapped
from evalstand.scorers.reasons import failure, shortened
from evalstand.scorers.text import text_of

__all__ = ["json_schema"]


def json_schema(schema: Mapping[str, Any] | bool) -> Scorer:
    """Make a scorer that passes when the output (a value, JSON text or fenced JSON) is valid against the schema."""
    from evalstand.scorers.schema_validation import schema_check

    if not isinstance(schema, Mapping | bool):
        raise UsageError(
            f"json_schema needs a schema as a dict, not {shortened(repr(schema), 60)}. "
            "Load a file with json.loads(); for a pydantic model, pass Model.model_json_schema()."
        )
    try:
        schema = _as_json(schema)
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"The schema given to json_schema is not JSON: {error}. Write it as plain data.") from None
    check = schema_check(schema)
    wants_text = _describes_text(schema)

    def json_schema(output: Any, expected: Any = None) -> Score:
        try:
            instance = _parsed(text_of(output), wants_text) if isinstance(output, str | bytes) else _as_json(output)
        except (ValueError, TypeError, RecursionError) as error:
            return failure("json_schema", f"The output is not JSON: {shortened(str(error))}.")
        return check(instance)

    return json_schema


def _describes_text(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    allowed = schema.get("enum") or [schema.get("const")]
    return schema.get("type") == "string" or all(isinstance(each, str) for each in allowed)


def _parsed(text: str, wants_text: bool) -> Any:
    for document in documents(text, _refuse_constant):
        return text if wants_text and not isinstance(document, str) else document
    if wants_text:
        return text
    # Nothing parses. Parsing the last candidate again raises the error that says why.
    *_, attempt = candidates(text)
    return json.loads(attempt, parse_constant=_refuse_constant)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _as_json(value: Any) -> Any:
    """A copy as JSON would carry it, so that a tuple is an array and a dataclass an object."""
    return json.loads(json.dumps(value, default=_plain), parse_constant=_refuse_constant)


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump_json"):  # pydantic knows how to write its dates and decimals
        return json.loads(value.model_dump_json())
    if (plain := unwrapped(value)) is value:
        raise TypeError(f"it holds a value of type {type(value).__name__}")
    return plain
