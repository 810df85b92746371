"""A pydantic model as a `response_format`: as a request's key holds it, and as each provider accepts it."""

import re
from functools import lru_cache
from typing import Any

from evalstand.llm.errors import LLMError
from evalstand.llm.providers import ProviderApi
from evalstand.llm.response import JsonObject
from evalstand.llm.sdks import import_untimed


def response_format_of(model_class: Any) -> JsonObject:
    """Return the `response_format` that asks for an instance of a pydantic model.

    Stored replies are found by it, so it must not change. What is sent is `accepted_response_format`.
    """
    if not hasattr(model_class, "model_json_schema"):
        raise TypeError(f"response_format must be a dict or a pydantic model, not {model_class.__name__}.")
    schema = _strict_schema(model_class.model_json_schema())
    name = re.sub(r"[^\w-]", "_", model_class.__name__, flags=re.ASCII)
    return {"type": "json_schema", "json_schema": {"name": name, "strict": True, "schema": schema}}


@lru_cache(maxsize=128)
def accepted_response_format(model_class: type, api: ProviderApi) -> JsonObject:
    """Return the `response_format` to send, with its schema rewritten by the provider's SDK, which knows its limits."""
    response_format = response_format_of(model_class)
    wanted = response_format["json_schema"]
    try:
        if api == "anthropic":
            wanted["schema"] = import_untimed("anthropic").transform_schema(wanted["schema"])
        else:
            tool = import_untimed("openai").pydantic_function_tool(model_class)
            wanted["schema"] = _strict_schema(tool["function"]["parameters"])
    except (ValueError, TypeError, RecursionError) as error:
        raise LLMError(f"{model_class.__name__} cannot be a response_format for this provider: {error}") from None
    return response_format


def _strict_schema(schema: Any) -> Any:
    """Return a JSON schema as strict mode wants it: every property required, no other allowed, and no defaults."""
    if isinstance(schema, list):
        return [_strict_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    strict: JsonObject = {}
    for keyword, value in schema.items():
        if keyword in ("properties", "$defs"):  # their keys are the user's names, and one may be "default"
            strict[keyword] = {name: _strict_schema(inner) for name, inner in value.items()}
        elif keyword != "default":
            strict[keyword] = _strict_schema(value)
    if "properties" in strict:
        strict["required"] = list(strict["properties"])
        strict["additionalProperties"] = False
    return strict
