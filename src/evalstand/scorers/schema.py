"""Score whether an output is valid against a JSON Schema.

This module turns the schema and each output into plain JSON values. `schema_validation` checks one against the other.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from evalstand.authoring.scoring import Scorer
from evalstand.base.errors import UsageError
from evalstand.base.reasoning import answer_of
from evalstand.models import Score
from evalstand.scorers.json_field import json_candidates, json_values
from evalstand.scorers.model_objects import Spelling, as_aliased_json, as_json, as_read, is_model, unwrapped
from evalstand.scorers.reasons import failure, shortened
from evalstand.scorers.text import text_of

__all__ = ["json_schema"]


def json_schema(schema: Mapping[str, Any] | bool) -> Scorer:
    """Make a scorer that passes when the output (a value, JSON text or fenced JSON) is valid against the schema.

    If the schema describes a string, plain text is itself the value.
    """
    from evalstand.scorers.schema_validation import CheckedSchema

    if not isinstance(schema, Mapping | bool):
        raise UsageError(
            f"json_schema needs a schema as a dict, not {shortened(repr(schema), 60)}. "
            "Load a file with json.loads(); for a pydantic model, pass Model.model_json_schema()."
        )
    try:
        plain_schema = _as_json(schema)
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"The schema given to json_schema is not JSON: {error}. Write it as plain data.") from None
    checked = CheckedSchema(plain_schema)
    wants_text = _describes_text(plain_schema)

    def json_schema(output: Any, expected: Any = None) -> Score:
        is_text = isinstance(output, str | bytes)
        try:
            instance = _parse(answer_of(text_of(output)), wants_text) if is_text else _as_json(output)
        except (ValueError, TypeError, RecursionError) as error:
            return failure("json_schema", f"The output is not JSON: {shortened(str(error))}.")
        score = checked.score(instance)
        if is_text or score.passed is not False:
            return score
        for spelling in (as_aliased_json, as_read):  # a pydantic model may be valid under its aliases
            with suppress(ValueError, TypeError, RecursionError):
                respelled = _as_json(output, spelling)
                if respelled != instance and (other := checked.score(respelled)).passed:
                    return other
        return score

    return json_schema


def _describes_text(schema: Any) -> bool:
    """Tell whether a schema asks for a string: by its `type`, or by an `enum` or a `const` of strings."""
    if not isinstance(schema, dict):
        return False
    allowed = schema.get("enum") or [schema.get("const")]
    return schema.get("type") == "string" or all(isinstance(value, str) for value in allowed)


def _parse(text: str, wants_text: bool) -> Any:
    """Return the JSON value that an output's text stands for, or raise the error that says why there is none."""
    values = json_values(text, _refuse_constant)
    if wants_text:
        # `"yes"` is the string yes. Anything else, `42` too, is the text as it stands.
        value = next(values, None)
        return value if isinstance(value, str) else text
    try:
        return next(values)
    except StopIteration:
        # Nothing parses. Parsing the last candidate again raises the error that says why.
        *_, last_candidate = json_candidates(text)
        return json.loads(last_candidate, parse_constant=_refuse_constant)


def _refuse_constant(name: str) -> NoReturn:
    """Refuse NaN and Infinity, which Python's `json` accepts although JSON does not."""
    raise ValueError(f"{name} is not a JSON number")


def _as_json(value: Any, spelling: Spelling = as_json) -> Any:
    """Return a copy as JSON would carry it, so that a tuple is an array and a dataclass an object."""
    return json.loads(json.dumps(value, default=partial(_as_plain_data, spelling)), parse_constant=_refuse_constant)


def _as_plain_data(spelling: Spelling, value: Any) -> Any:
    """Convert a value that `json.dumps` does not know."""
    if hasattr(type(value), "__pydantic_serializer__"):  # pydantic knows how to write its dates and decimals
        from pydantic_core import to_json

        return json.loads(to_json(spelling(value) if is_model(value) else value, inf_nan_mode="null"))
    plain = unwrapped(value)
    if plain is value:
        raise TypeError(f"it holds a value of type {type(value).__name__}")
    return plain
