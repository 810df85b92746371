"""Drive the jsonschema library: offline, with exact decimals, and with short messages.

The library is slow to import, so this module is kept apart from `schema`, which imports it when a schema is declared.
"""

from collections.abc import Hashable, Iterator
from fractions import Fraction
from itertools import islice
from math import inf
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema_specifications import REGISTRY as META_SCHEMAS  # type: ignore[import-untyped]
from referencing import Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from evalstand.base.errors import UsageError
from evalstand.models import Score
from evalstand.scorers.reasons import failure, shortened

# The fault to report is the most relevant of this many, since a huge output may have one in every item.
_FAULTS_WEIGHED = 20


class CheckedSchema:
    """A schema that is valid and refers to nothing outside itself. Making one from any other raises a UsageError."""

    def __init__(self, schema: Any) -> None:
        names_draft = isinstance(schema, dict) and isinstance(schema.get("$schema"), str)
        draft: type[Validator] = Draft202012Validator
        if names_draft:
            draft = validators.validator_for(schema, default=Draft202012Validator)
        _require_valid(schema, draft)

        if names_draft:  # or a reference to the root would go back to the draft's own keywords, and not use ours
            schema = {key: value for key, value in schema.items() if key != "$schema"}
        our_keywords = {"uniqueItems": _unique_items, "multipleOf": _multiple_of}
        extended = validators.extend(draft, our_keywords)  # type: ignore[no-untyped-call]
        # The default registry downloads what it does not have; this one has no means to.
        self._validator: Validator = extended(schema, registry=META_SCHEMAS)

    def score(self, instance: Any) -> Score:
        """Pass a JSON value that is valid, and fail any other with its most relevant fault."""
        try:
            fault = best_match(islice(self._validator.iter_errors(instance), _FAULTS_WEIGHED))
        except Unresolvable as error:
            return Score("json_schema", error=_describe_dangling(error.ref))
        except RecursionError:
            return Score("json_schema", error="The output is nested too deeply, or the schema has a loop of $ref.")
        if fault is None:
            return Score("json_schema", 1.0, passed=True)
        return failure("json_schema", f"At {_describe(fault)}.", path=shortened(fault.json_path))


def _require_valid(schema: Any, draft: type[Validator]) -> None:
    """Refuse a faulty schema when it is declared, before any task has been paid for."""
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        fault = _describe(best_match(error.context) or error)
        raise UsageError(f"The schema given to json_schema is not valid at {fault}. Fix that keyword.") from None
    root = specification_with(draft.META_SCHEMA["$schema"]).create_resource(schema)
    _require_resolvable(root, META_SCHEMAS.resolver_with_root(root))


def _require_resolvable(resource: Resource[Any], resolver: Any) -> None:
    """Refuse a schema that has, at any depth, a reference that leads nowhere."""
    if not isinstance(resource.contents, dict):
        return
    resolver = resolver.in_subresource(resource)
    for keyword in ("$ref", "$dynamicRef"):
        reference = resource.contents.get(keyword)
        if not isinstance(reference, str):
            continue
        try:
            resolver.lookup(reference)
        except (Unresolvable, ValueError, TypeError):
            raise UsageError(_describe_dangling(reference)) from None
    for subschema in resource.subresources():
        _require_resolvable(subschema, resolver)


def _describe_dangling(reference: str) -> str:
    return (
        f"The schema given to json_schema refers to {reference!r}, which is not inside it, and nothing is fetched. "
        "Put that schema under $defs and refer to it as '#/$defs/NAME'."
    )


def _describe(fault: ValidationError | SchemaError) -> str:
    """Return a fault's path and message. Most messages quote the whole value first, so that is cut short."""
    value = repr(fault.instance)
    message = fault.message.replace(value, shortened(value, 60), 1)
    return f"{shortened(fault.json_path)}: {shortened(message)}"


def _unique_items(validator: Validator, required: bool, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """Check `uniqueItems` by hashing. The library's own check compares every pair of objects, which is quadratic."""
    if required and isinstance(instance, list) and len(set(map(_hashable, instance))) < len(instance):
        yield ValidationError(f"{instance!r} has repeated items")


def _hashable(value: Any) -> Hashable:
    """Return a key that is equal for equal JSON values. Unlike in Python, `true` is not 1."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else value


def _multiple_of(validator: Validator, step: float, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """Check `multipleOf` exactly. The library's own check divides in binary, where 19.99 is no multiple of 0.01."""
    if not validator.is_type(instance, "number"):
        return
    if abs(instance) == inf or Fraction(str(instance)) % Fraction(str(step)) != 0:
        yield ValidationError(f"{instance!r} is not a multiple of {step}")
