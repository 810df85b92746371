"""Anthropic's format. The scripted replies are checked against its SDK's types."""

import asyncio

import pytest
from anthropic.types import Message, ToolParam
from provider import KEY, Answer
from pydantic import TypeAdapter

from evalstand import llm

MODEL = "anthropic/claude-haiku-4-5"
HELLO = [{"role": "user", "content": "hello"}]
USE = {"type": "tool_use", "id": "t1", "name": "weather", "input": {"city": "Oslo"}}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "sig"}
USAGE = {"input_tokens": 100, "cache_read_input_tokens": 800, "cache_creation_input_tokens": 100, "output_tokens": 500}


def message(*blocks, stop="end_turn", usage=USAGE):
    body = {"id": "m1", "type": "message", "role": "assistant", "model": "claude-haiku-4-5", "content": list(blocks)}
    body |= {"stop_reason": stop, "usage": usage}
    Message.model_validate(body)
    return body


def test_a_conversation_with_images_tools_and_a_schema_is_translated_both_ways(provider):
    provider.script(Answer(message(THOUGHT, USE, stop="tool_use")), Answer(message({"type": "text", "text": "Rain"})))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": [image]}]
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "weather", "description": "Now", "parameters": schema}}]

    reply = llm.call(MODEL, messages, tools=tools, tool_choice="required", parallel_tool_calls=False, stop="END")
    asked, choice = provider.seen[0], reply.raw.choices[0]
    assert (asked.path, KEY in str(asked.headers)) == ("/v1/messages", True)
    source = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    assert asked.body == {
        "model": "claude-haiku-4-5",
        "max_tokens": 20_000,
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [{"role": "user", "content": [{"type": "image", "source": source}]}],
        "stop_sequences": ["END"],
        "tools": [{"name": "weather", "description": "Now", "input_schema": schema}],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
    }
    TypeAdapter(ToolParam).validate_python(asked.body["tools"][0])
    assert (reply.text, choice.finish_reason) == ("", "tool_calls")
    assert choice.message.tool_calls[0].function.arguments == '{"city": "Oslo"}'
    # $1 a million fresh, $0.10 read from Anthropic's cache, $1.25 written to it, and $5 out.
    assert (reply.input_tokens, reply.cost_usd) == (1000, pytest.approx((100 + 80 + 125 + 2500) / 1e6))

    results = [{"role": "tool", "tool_call_id": "t1", "content": text} for text in ("wet", "cold")]
    wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    assert llm.call("claude-haiku-4-5", [*messages, choice.message, *results], response_format=wanted).text == "Rain"
    sent = provider.seen[1].body
    assert sent["output_config"] == {"format": {"type": "json_schema", "schema": schema}}
    assert sent["messages"][1] == {"role": "assistant", "content": [THOUGHT, USE]}
    assert [block["type"] for block in sent["messages"][2]["content"]] == ["tool_result"] * 2


def test_a_stream_is_joined_and_an_overload_before_it_is_retried(provider):
    def delta(index, **fields):
        return {"type": "content_block_delta", "index": index, "delta": fields}

    events = [
        {"type": "message_start", "message": message(stop=None, usage={"input_tokens": 10, "output_tokens": 1})},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        delta(0, type="text_delta", text="One "),
        delta(0, type="text_delta", text="moment"),
        {"type": "content_block_start", "index": 1, "content_block": USE | {"input": {}}},
        delta(1, type="input_json_delta", partial_json='{"city": '),
        delta(1, type="input_json_delta", partial_json='"Oslo"}'),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    provider.script(Answer(events=[overloaded]), Answer(events=events))

    async def read():
        pieces = llm.acall_stream(MODEL, HELLO)
        return [piece async for piece in pieces], pieces.response

    pieces, reply = asyncio.run(read())
    assert (pieces, reply.input_tokens, reply.output_tokens) == (["One ", "moment"], 10, 20)
    assert reply.raw.choices[0].message.tool_calls[0].function.arguments == '{"city": "Oslo"}'


def test_an_empty_balance_is_a_spent_quota(provider):
    error = {"type": "invalid_request_error", "message": "Your credit balance is too low to access the API."}
    provider.script(Answer({"type": "error", "error": error}, 400))
    with pytest.raises(llm.LLMError, match=r"quota .* is spent"):
        llm.call(MODEL, HELLO)
