"""`chat`: the Experiment's model in a bounded loop, with Python functions as its tools.

A function's docstring becomes the tool's description, and its annotations become the JSON schema that the model is
shown and that its arguments are checked against.
"""

import inspect
import json
import re
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass
from functools import partial
from math import fsum
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    TypeAlias,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from evalstand.authoring.blocking import call_sync_or_async
from evalstand.authoring.conversation import Conversation, Turn
from evalstand.authoring.copying import snapshot
from evalstand.authoring.identity import BuiltIn
from evalstand.authoring.scoring import name_of
from evalstand.authoring.spans import trace
from evalstand.authoring.tool_calls import ToolCall, parse_arguments
from evalstand.base import options
from evalstand.base.errors import UsageError, choices
from evalstand.models import describe_error

if TYPE_CHECKING:
    from evalstand.llm import LLMResponse

JsonSchema: TypeAlias = dict[str, Any]

# These parameters change how a request is delivered and not its answer, and some hold secrets.
_NOT_IN_IDENTITY = ("api_key", "extra_headers", "timeout", "max_retries", "num_retries")
_TOOL_NAME = r"[\w-]{1,64}"  # what providers accept
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


# The loop


def chat(
    *, system: str | None = None, tools: Sequence[Callable[..., Any]] = (), max_steps: int = 20, **params: Any
) -> "Chat":
    """Make an agent that asks the model and runs the tools that it calls, until it answers.

    `params` go to `llm.acall`.
    """
    if not isinstance(tools, list | tuple):
        raise UsageError(f"tools must be a list of functions, as in tools=[lookup], not {reprlib.repr(tools)}.")
    if "model" in params:
        raise UsageError(f"chat() uses the Experiment's model. Write experiment(model={params['model']!r}, ...).")
    by_name: dict[str, Tool] = {}
    for function in tools:
        tool = _tool_of(function)
        if tool.name in by_name:
            raise UsageError(f"Two tools are named {tool.name!r}. Give each its own name.")
        by_name[tool.name] = tool
    return Chat(
        system=None if system is None else options.text(system, "system"),
        tools=by_name,
        max_steps=options.whole_number(max_steps, "max_steps"),
        params=params,
    )


@dataclass(eq=False)
class Chat(BuiltIn):
    """The agent that `chat()` makes. One serves every Attempt, so each history is kept in its Conversation."""

    system: str | None
    tools: dict[str, "Tool"]
    max_steps: int
    params: dict[str, Any] = field(repr=False)

    def settings(self) -> list[Any]:
        tools = [[tool.definition, tool.function] for tool in self.tools.values()]
        params = [[name, value] for name, value in sorted(self.params.items()) if name not in _NOT_IN_IDENTITY]
        return [self.system, tools, self.max_steps, params]

    def unmet_requirement(self, *, has_model: bool, has_sandbox: bool) -> str | None:
        return None if has_model else 'chat() needs a model. Add one, as in model="gpt-6-luna".'

    async def __call__(self, message: Any, conversation: Conversation) -> Turn:
        """Ask the model until it answers without calling a tool. Only a Turn that ends so is added to the history."""
        from evalstand.llm import acall  # declaring an agent need not load `llm`

        history_key = f"chat {id(self)}"  # an agent of the user's may pass one conversation to several of these
        opening = [{"role": "system", "content": self.system}] if self.system else []
        history = [*conversation.state.get(history_key, opening), {"role": "user", "content": message}]
        params = dict(self.params)
        if self.tools:
            params["tools"] = [tool.definition for tool in self.tools.values()]
        # It is None only where a user's agent wraps this one, and then `acall` explains what is missing.
        model: Any = conversation.model

        replies: list[LLMResponse] = []
        calls: list[ToolCall] = []
        paused_text = ""  # the start of the answer, if the provider has paused in it
        conversation._follow_tool_calls(calls)
        for _ in range(self.max_steps):
            reply = await acall(model, history, **params)
            replies.append(reply)
            answer, finish_reason = reply.raw.choices[0].message, reply.raw.choices[0].finish_reason
            if finish_reason == "schema_enforcement_failed":
                raise RuntimeError(f"The model's reply did not fit its schema ({finish_reason}), so it was discarded.")
            history.append({"role": "assistant", "content": reply.text} | answer.model_dump(exclude_none=True))
            if finish_reason == "pause_turn" and not answer.tool_calls:  # sending the reply back resumes it
                paused_text += reply.text
                continue
            if not answer.tool_calls:
                history[-1].pop("tool_calls", None)  # some servers send an empty list, which others refuse
                conversation.state[history_key] = history
                return Turn(paused_text + reply.text, tool_calls=calls, usage=_total_usage(replies))
            paused_text = ""
            for request in answer.tool_calls:
                call = ToolCall(str(request.function.name), error="The tool had not returned when the case ended.")
                calls.append(call)
                content = await self._run_tool(call, request.function.arguments, conversation)
                history.append({"role": "tool", "tool_call_id": request.id, "content": content})
        last_call = f", last of all {calls[-1].name!r}" if calls else ""
        raise RuntimeError(
            f"The model was still calling tools after {self.max_steps} steps{last_call}. "
            "If it needs more, raise chat(max_steps=)."
        )

    async def _run_tool(self, call: ToolCall, raw_arguments: Any, conversation: Conversation) -> str:
        """Run the tool that the model asked for, fill in `call`, and return the text to send back.

        An error is sent back too, whether it is the model's or the tool's, since recovering is part of an agent's job.
        """
        try:
            with trace(f"tool: {call.name}", input=raw_arguments) as span:
                call.arguments = span.input = parse_arguments(raw_arguments)
                if call.name not in self.tools:
                    raise LookupError(f"There is no tool {call.name!r}. {choices(call.name, self.tools, 'tools')}")
                result = await self.tools[call.name].call(snapshot(call.arguments), conversation._ctx)
                call.result = span.output = snapshot(result)
                content = _as_text(result)
        except Exception as error:
            call.error = describe_error(error)
            return f"Error: {call.error}"
        call.error = None
        return content


def _as_text(result: Any) -> str:
    """Return a tool's result as the model is sent it: text as it is, and anything else as JSON."""
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=_as_json_data)


def _as_json_data(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return str(value)


def _total_usage(replies: list["LLMResponse"]) -> dict[str, Any]:
    """Add up the usage of a Turn's model calls. A total is unknown if any call's figure is."""

    def total(figures: list[Any], add: Callable[[list[Any]], float]) -> float | None:
        return None if None in figures else add(figures)

    return {
        "model": replies[-1].model,
        "input_tokens": total([reply.input_tokens for reply in replies], sum),
        "output_tokens": total([reply.output_tokens for reply in replies], sum),
        "cost_usd": total([reply.cost_usd for reply in replies], fsum),
    }


# A function as a tool


@dataclass(frozen=True)
class Tool:
    """A user's function, with what the model is shown of it."""

    name: str
    function: Callable[..., Any]
    takes_ctx: bool
    description: str
    parameters: JsonSchema

    @property
    def definition(self) -> dict[str, Any]:
        """The entry for a request's `tools`, in OpenAI's format. It is part of cache keys and of the config hash."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    async def call(self, arguments: dict[str, Any], ctx: object) -> Any:
        """Check the model's arguments against the schema, and call the function with them."""
        from jsonschema import Draft202012Validator  # slow to import
        from jsonschema.exceptions import best_match

        fault = best_match(Draft202012Validator(self.parameters).iter_errors(arguments))
        if fault:
            where = ".".join(map(str, fault.absolute_path)) or "arguments"
            raise TypeError(f"{where}: {fault.message}")
        hidden = {"ctx": ctx} if self.takes_ctx else {}
        return await call_sync_or_async(self.function, **arguments, **hidden)


def _tool_of(function: Any) -> Tool:
    """Describe a function as a tool. The model sees neither `ctx` nor the keywords that a partial has bound."""
    if not callable(function) or not re.fullmatch(_TOOL_NAME, name_of(function), re.ASCII):
        raise UsageError(f"Each of tools must be a function with a name, not {reprlib.repr(function)}. Use def.")
    name = name_of(function)
    parameters = dict(inspect.signature(function).parameters)
    underlying = function
    if isinstance(function, partial):
        underlying = function.func
        parameters = {key: parameter for key, parameter in parameters.items() if key not in function.keywords}
    takes_ctx = parameters.pop("ctx", None) is not None

    properties = {}
    for key, parameter in parameters.items():
        try:
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError("a model gives each argument by its own name")
            properties[key] = _schema_of(_resolve_annotation(parameter.annotation, underlying))
        except (TypeError, NameError, RecursionError) as error:
            raise UsageError(
                f"Tool {name!r} cannot take `{parameter}`: {error}. Use named parameters of str, int, float, bool, "
                "list, dict, Literal, TypedDict or their unions."
            ) from None
    required = [key for key, parameter in parameters.items() if parameter.default is parameter.empty]
    return Tool(
        name=name,
        function=function,
        takes_ctx=takes_ctx,
        description=inspect.getdoc(underlying) or "",
        parameters=_object_schema(properties, required),
    )


def _resolve_annotation(annotation: Any, function: Any) -> Any:
    """Return the type that one annotation names, even if it is written as text.

    `get_type_hints(function)` would resolve them all, and those of `ctx` and of the result may name what only a type
    checker imports. So the annotation is put on a class of its own.
    """
    holder = type("Holder", (), {"__annotations__": {"value": annotation}})
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    return get_type_hints(holder, namespace, include_extras=True)["value"]


def _schema_of(hint: Any) -> JsonSchema:
    """Return the JSON schema of a type. Raise TypeError if JSON has nothing like it."""
    origin = get_origin(hint) or hint
    arguments = get_args(hint)
    if hint is Any or hint is inspect.Parameter.empty:
        return {}
    if origin is Annotated:
        schema = _schema_of(arguments[0])
        description = " ".join(note for note in arguments[1:] if isinstance(note, str))
        return schema | {"description": description} if description else schema
    if origin is Literal and all(type(value) in _JSON_TYPES for value in arguments):
        json_types = {_JSON_TYPES[type(value)] for value in arguments}
        if len(json_types) == 1:
            return {"type": json_types.pop(), "enum": list(arguments)}
        return {"enum": list(arguments)}
    if origin in (Union, UnionType):
        return {"anyOf": [_schema_of(member) for member in arguments]}
    if origin in (list, Sequence):
        return {"type": "array", "items": _schema_of(arguments[0]) if arguments else {}}
    if origin in (dict, Mapping):
        if arguments:
            return {"type": "object", "additionalProperties": _schema_of(arguments[1])}
        return {"type": "object"}
    if is_typeddict(hint):
        properties = {key: _schema_of(value) for key, value in get_type_hints(hint).items()}
        return _object_schema(properties, [key for key in properties if key in hint.__required_keys__])
    if hint in _JSON_TYPES:
        return {"type": _JSON_TYPES[hint]}
    raise TypeError(f"JSON has no {getattr(hint, '__name__', hint)}")


def _object_schema(properties: dict[str, JsonSchema], required: list[str]) -> JsonSchema:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
