"""Drives the jsonschema library: offline, and with short messages. Imported when a schema is first declared."""

from collections.abc import Callable, Hashable, Iterator
from fractions import Fraction
from itertools import islice
from math import inf
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from jsonschema_specifications import REGISTRY as META_SCHEMAS  # type: ignore[import-untyped]
from referencing import Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from evalstand.base.errors import UsageError
from evalstand.models import Score
from evalstand.scorers.reasons import failure, shortened

_FAULTS_WEIGHED = 20


def schema_check(schema: Any) -> Callable[[Any], Score]:
    """Check a schema, and give the function that scores JSON values against it."""
    has_draft = isinstance(schema, dict) and isinstance(schema.get("$schema"), str)
    draft: Any = validators.validator_for(schema, default=Draft202012Validator) if has_draft else Draft202012Validator
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        fault = _described(best_match(error.context) or error)
        raise UsageError(f"The schema given to json_schema is not valid at {fault}. Mend that keyword.") from None
    root = specification_with(draft.META_SCHEMA["$schema"]).create_resource(schema)
    _check_references(root, META_SCHEMAS.resolver_with_root(root))

    if has_draft:  # or a reference to the root would go back to the draft's own keywords
        schema = {key: value for key, value in schema.items() if key != "$schema"}
    keywords = {"uniqueItems": _unique_items, "multipleOf": _multiple_of}
    # The default registry downloads what it does not have; this one has no means to.
    validator = validators.extend(draft, keywords)(schema, registry=META_SCHEMAS)  # type: ignore[no-untyped-call]

    def check(instance: Any) -> Score:
        try:
            error = best_match(islice(validator.iter_errors(instance), _FAULTS_WEIGHED))
        except Unresolvable as unresolved:
            return Score("json_schema", error=_dangling(unresolved.ref))
        except RecursionError:
            return Score("json_schema", error="The output is nested too deeply, or the schema has a loop of $ref.")
        if error is None:
            return Score("json_schema", 1.0, True)
        return failure("json_schema", f"At {_described(error)}.", path=shortened(error.json_path))

    return check


def _check_references(resource: Resource[Any], resolver: Any) -> None:
    if not isinstance(resource.contents, dict):
        return
    resolver = resolver.in_subresource(resource)
    for keyword in ("$ref", "$dynamicRef"):
        if isinstance(reference := resource.contents.get(keyword), str):
            try:
                resolver.lookup(reference)
            except (Unresolvable, ValueError, TypeError):
                raise UsageError(_dangling(reference)) from None
    for inner in resource.subresources():
        _check_references(inner, resolver)


def _dangling(reference: str) -> str:
    return (
        f"The schema given to json_schema refers to {reference!r}, which is not inside it, and nothing is fetched. "
        "Put that schema under $defs and refer to it as '#/$defs/NAME'."
    )


def _described(error: Any) -> str:
    # Most messages quote the whole value before they name the fault.
    value = repr(error.instance)
    return f"{shortened(error.json_path)}: {shortened(error.message.replace(value, shortened(value, 60), 1))}"


def _unique_items(validator: Any, required: bool, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """The library's own compares every pair of objects, which is quadratic."""
    if required and isinstance(instance, list) and len(set(map(_hashable, instance))) < len(instance):
        yield ValidationError(f"{instance!r} has repeated items")


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else value


def _multiple_of(validator: Any, step: float, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """The library's own divides in binary, where 19.99 is no multiple of 0.01."""
    if not validator.is_type(instance, "number"):
        return
    if abs(instance) == inf or Fraction(str(instance)) % Fraction(str(step)):
        yield ValidationError(f"{instance!r} is not a multiple of {step}")
