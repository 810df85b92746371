"""What each provider wants sent, and what its replies mean. Responses are checked against OpenAI's SDK's types."""

import asyncio
import json
from enum import Enum
from typing import Annotated, Any, Literal

import pytest
from provider import Answer, completion, refusal, streamed
from pydantic import BaseModel, Field, TypeAdapter

from evalstand import llm
from evalstand.llm.errors import failure_from_reply
from evalstand.llm.formats import format_at
from evalstand.llm.request import make_request

HELLO = [{"role": "user", "content": "hello"}]
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
CLAUDE = "claude-haiku-4-5"
USE = {"type": "tool_use", "id": "t1", "name": "weather", "input": {"city": "Oslo"}}
REASONING = {"type": "reasoning", "id": "rs1", "summary": [], "encrypted_content": "sealed"}
CALL = {"type": "function_call", "call_id": "t1", "name": "weather", "arguments": "{}"}


def said(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": content}


def response(*output, **fields):
    from openai.types.responses import Response

    usage = {"input_tokens": 1000, "output_tokens": 500, "total_tokens": 1500}
    usage["input_tokens_details"] = {"cached_tokens": 800, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 400}
    body = {"id": "r1", "object": "response", "created_at": 1, "model": "gpt-6-luna", "status": "completed"}
    body |= {"output": list(output), "usage": usage, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    Response.model_validate(body | fields)
    return body | fields


def message(*blocks, stop="end_turn", **fields):
    usage = {"input_tokens": 10, "output_tokens": 5}
    return {"model": CLAUDE, "content": list(blocks), "stop_reason": stop, "usage": usage} | fields


def stream(model, **params):
    async def read():
        pieces = llm.acall_stream(model, HELLO, **params)
        return [piece async for piece in pieces], pieces.response

    return asyncio.run(read())


# OpenAI's two APIs


@pytest.mark.parametrize(
    ("model", "params", "api"),
    [
        ("gpt-6-luna", {}, "chat"),
        ("gpt-6-luna", {"tools": TOOLS}, "responses"),
        ("gpt-6-luna", {"tools": TOOLS, "reasoning_effort": "none"}, "chat"),
        ("gpt-6-luna", {"tools": TOOLS, "api": "chat"}, "chat"),
        ("gpt-6-luna", {"reasoning_effort": "max"}, "responses"),
        ("gpt-6.1-terra", {"tools": TOOLS, "reasoning_effort": "none"}, "responses"),
        ("gpt-5.5", {"tools": TOOLS}, "chat"),
        ("gpt-5.5", {"tools": TOOLS, "reasoning_effort": "low"}, "responses"),
        ("gpt-5.2", {"tools": [{"type": "web_search"}]}, "responses"),
        ("gpt-5.5-pro-2026-04-23", {}, "responses"),
        ("azure/gpt-5.6-sol", {"tools": TOOLS}, "responses"),
        ("azure/ours", {"api": "responses"}, "responses"),
        ("azure/gpt-35-turbo", {"tools": TOOLS}, "chat"),
        ("openrouter/openai/gpt-6-luna", {"tools": TOOLS}, "chat"),
    ],
)
def test_the_responses_api_is_chosen_where_chat_would_refuse(provider, model, params, api):
    provider.answer = lambda seen: Answer(response(said("hi"))) if seen.path.endswith("/responses") else "hi"
    assert llm.call(model, HELLO, api_base=provider.url, **params).text == "hi"
    assert (format_at(provider.seen[0].path).name, "api" in provider.seen[0].body) == (api, False)


def test_a_conversation_is_translated_to_responses_and_back(provider):
    from openai.types.responses import ResponseInputItemParam, ToolParam

    provider.script(Answer(response(REASONING, CALL)), Answer(response(said("Rain"))), "plain")
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": [image]}]
    forced = {"type": "function", "function": {"name": "weather"}}
    reply = llm.call("gpt-6-luna", messages, tools=TOOLS, tool_choice=forced, max_tokens=99, reasoning_effort="low")
    part = {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "auto"}
    assert provider.seen[0].body == {
        "model": "gpt-6-luna",
        "store": False,
        "input": [messages[0], {"role": "user", "content": [part]}],
        "tools": [{"type": "function", "name": "weather", "parameters": {"type": "object"}, "strict": False}],
        "tool_choice": {"type": "function", "name": "weather"},
        "max_output_tokens": 99,
        "reasoning": {"effort": "low"},
    }
    choice = reply.raw.choices[0]
    assert (reply.text, choice.finish_reason, choice.message.tool_calls[0].id) == ("", "tool_calls", "t1")
    # $0.10 a million fresh, $0.01 cached, and $0.50 out.
    assert (reply.total_tokens, reply.cost_usd) == (1500, pytest.approx((20 + 8 + 250) / 1e6))

    messages += [choice.message, {"role": "tool", "tool_call_id": "t1", "content": "wet"}]
    wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "object"}}}
    assert llm.call("gpt-6-luna", messages, tools=TOOLS, response_format=wanted).text == "Rain"
    sent = provider.seen[1].body
    assert sent["input"][2:] == [REASONING, CALL, {"type": "function_call_output", "call_id": "t1", "output": "wet"}]
    assert sent["text"] == {"format": {"type": "json_schema", "name": "x", "schema": {"type": "object"}}}
    TypeAdapter(tuple[list[ResponseInputItemParam], list[ToolParam]]).validate_python((sent["input"], sent["tools"]))

    llm.call("gpt-6-luna", messages)
    assert provider.seen[2].body["messages"][2].keys() == {"role", "content", "tool_calls"}


def test_a_response_may_be_streamed_fail_or_be_cut_off(provider):
    error = {"code": "server_error", "message": "boom"}
    failed = [{"type": "response.failed", "response": response(status="failed", error=error, usage=None)}]
    cut_off = response(said("Hello"), status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    deltas = [{"type": "response.output_text.delta", "delta": text} for text in ("Hel", "lo")]
    provider.script(
        Answer(events=failed), Answer(events=[*deltas, {"type": "response.incomplete", "response": cut_off}])
    )
    pieces, reply = stream("gpt-6-luna", tools=TOOLS)
    assert (pieces, reply.total_tokens, reply.raw.choices[0].finish_reason) == (["Hel", "lo"], 1500, "length")
    assert "stream_options" not in provider.seen[1].body


@pytest.mark.parametrize(
    ("model", "name"),
    [("gpt-6-luna", "max_completion_tokens"), ("o3", "max_completion_tokens"), ("openai/olmo", "max_tokens")],
)
def test_a_reasoning_model_gets_its_limit_under_the_name_that_it_takes(provider, model, name):
    llm.call(model, HELLO, max_tokens=50)
    assert provider.seen[0].body == {"model": model.removeprefix("openai/"), "messages": HELLO, name: 50}


# Anthropic


@pytest.mark.parametrize(
    ("params", "version"),
    [
        ({}, "2026-10-21"),
        ({"temperature": 0}, "2023-06-01"),
        ({"top_k": 5}, "2023-06-01"),
        ({"top_p": 0.5, "extra_headers": {"Anthropic-Version": "mine"}}, "mine"),
    ],
)
def test_sampling_params_go_to_the_version_of_the_api_that_has_them(provider, params, version):
    provider.script(Answer(message()))
    llm.call(CLAUDE, HELLO, **params)
    assert provider.seen[0].headers["anthropic-version"] == version
    assert params.keys() - {"extra_headers"} <= provider.seen[0].body.keys()


@pytest.mark.parametrize(
    ("budget", "params", "limit"), [(8000, {}, 20_000), (30_000, {}, 34_096), (8000, {"max_tokens": 9000}, 9000)]
)
def test_claudes_default_limit_leaves_room_after_the_thinking(provider, budget, params, limit):
    provider.script(Answer(message()))
    llm.call(CLAUDE, HELLO, thinking={"type": "enabled", "budget_tokens": budget}, **params)
    assert provider.seen[0].body["max_tokens"] == limit


def test_why_claude_stopped_is_kept(provider):
    details = {"type": "refusal", "category": "cyber"}
    provider.script(Answer(message(stop="refusal", stop_details=details)))
    choice = llm.call(CLAUDE, HELLO).raw.choices[0]
    assert (choice.finish_reason, choice.stop_details) == ("content_filter", details)
    provider.script(Answer(message(USE, stop="schema_enforcement_failed")))
    choice = llm.call(CLAUDE, HELLO).raw.choices[0]
    assert (choice.finish_reason, choice.message.tool_calls) == ("schema_enforcement_failed", None)


def test_chat_goes_on_with_a_paused_turn_and_runs_no_tool_of_a_discarded_reply(project, provider):
    project.write_eval(f"""
        from evalstand import agents

        def weather(city: str):
            Path("ran").touch()

        async def task(n, ctx):
            return (await ctx.send(str(n))).text
        evaluate(name="qa", cases=numbered(2), task=task)
        experiment(name="claude", model="{CLAUDE}", agent=agents.chat(tools=[weather]))
    """)
    paused = [{"type": "text", "text": "Looking. "}, USE | {"type": "server_tool_use", "name": "web_search"}]

    def answer(seen):
        if seen.said == paused:
            return Answer(message({"type": "text", "text": "Rain."}))
        if seen.said[0]["text"] == "0":
            return Answer(message(*paused, stop="pause_turn"))
        return Answer(message(USE, stop="schema_enforcement_failed"))

    provider.answer = answer
    resumed, discarded = project.results(project.run())
    assert resumed["output"] == "Looking. Rain."
    assert "schema_enforcement_failed" in discarded["error"]
    assert (discarded["input_tokens"], (project.root / "ran").exists()) == (10, False)


# Schemas


class Colour(Enum):
    RED = "red"


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


class Pet(BaseModel):
    colour: Colour = Field(description="Of its coat")
    age: int = Field(ge=0, le=30)
    name: str = Field(max_length=9)
    animal: Annotated[Cat | Dog, Field(discriminator="kind")]


def test_a_pydantic_model_is_sent_as_each_provider_accepts_it(provider):
    provider.script("{}", Answer(message()))
    llm.call("gpt-6-luna", HELLO, response_format=Pet)
    fields = provider.seen[0].body["response_format"]["json_schema"]["schema"]["properties"]
    assert ("$ref" in fields["colour"], fields["colour"]["enum"]) == (False, ["red"])
    assert ("anyOf" in fields["animal"], fields["age"]["maximum"]) == (True, 30)

    llm.call(CLAUDE, HELLO, response_format=Pet)
    fields = provider.seen[1].body["output_config"]["format"]["schema"]["properties"]
    assert not {"minimum", "maximum", "maxLength", "oneOf"} & {key for field in fields.values() for key in field}
    assert "maximum: 30" in fields["age"]["description"]

    class Loose(BaseModel):
        value: Any

    with pytest.raises(llm.LLMError, match="Loose cannot be a response_format"):
        llm.call(CLAUDE, HELLO, response_format=Loose)


@pytest.mark.parametrize(
    ("model", "params", "digest"),
    [
        ("gpt-6-luna", {"tools": TOOLS, "max_tokens": 9}, "d1ee19d53ee09750"),
        ("gpt-6-luna", {"response_format": Pet}, "a73d0b5e86197140"),
        (CLAUDE, {"response_format": Pet, "temperature": 0}, "7cbde36b924a7fdd"),
    ],
)
def test_a_request_has_the_key_that_the_first_release_gave_it_whatever_is_sent(model, params, digest):
    assert make_request(model, HELLO, params).digest[:16] == digest


# Costs and refusals


@pytest.mark.parametrize(
    ("stated", "cost"),
    [
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.28}}, 0.28),
        ({"cost": 0.014, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.28}}, 0.294),
        ({"cost": 0, "cost_details": {"upstream_inference_cost": 0.28}}, 0.28),
        ({"cost": 0.28, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.28}}, 0.28),
        ({"cost": 0, "is_byok": True}, None),
    ],
)
def test_openrouters_fee_is_not_the_whole_cost_of_a_call_with_the_users_own_key(provider, stated, cost):
    provider.script(completion("x", model="house/m", usage={"prompt_tokens": 9, "completion_tokens": 9} | stated))
    assert llm.call("openrouter/house/m", HELLO, api_base=provider.url).cost_usd == pytest.approx(cost)


@pytest.mark.parametrize(("tier", "factor"), [("default", 1), ("priority", 2.5), ("flex", 0.5)])
def test_a_call_is_priced_at_the_tier_that_served_it(provider, tier, factor):
    fields = {"model": "gpt-5.5", "service_tier": tier}
    events = [each | fields if isinstance(each, dict) else each for each in streamed("x").events]
    provider.script(Answer(completion("x").body | fields), Answer(events=events))
    replies = [llm.call("gpt-5.5", HELLO, service_tier="priority"), stream("gpt-5.5", service_tier="priority")[1]]
    assert [reply.cost_usd for reply in replies] == [pytest.approx(0.02 * factor)] * 2  # $5 and $30 a million


def test_openrouters_402_with_a_wait_passes_and_its_403_for_a_spent_key_does_not(provider):
    provider.script(refusal(402, "Insufficient credits in flight", 402, retry_after=0), "fine")
    assert llm.call("openrouter/m", HELLO, api_base=provider.url).text == "fine"
    for answer in (refusal(403, "Key limit exceeded (weekly limit)", 403), refusal(402, "No credits", 402)):
        provider.script(answer)
        with pytest.raises(llm.LLMError, match=r"quota .* is spent"):
            llm.call("openrouter/m", HELLO, api_base=provider.url)


def test_geminis_wait_is_read_from_the_body(provider):
    def throttled(delay):
        details = [{"@type": "QuotaFailure"}, {"@type": "RetryInfo", "retryDelay": delay}]
        return [{"error": {"code": 429, "message": "You exceeded your current quota", "details": details}}]

    assert failure_from_reply(429, {}, throttled("34.5s")).retry_after == 34.5
    provider.script(Answer(throttled("7200s"), 429))
    with pytest.raises(llm.LLMError, match=r"quota .* is spent"):
        llm.call("gemini/m", HELLO, api_base=provider.url, max_retries=0)


# Streams


@pytest.mark.parametrize("ids", [("a", "b"), ("", "")])
def test_tool_calls_that_share_an_index_stay_apart(provider, ids):
    functions = [{"name": "weather", "arguments": json.dumps({"city": city})} for city in ("Oslo", "Rome")]
    parts = [{"index": 0, "id": id_, "function": function} for id_, function in zip(ids, functions, strict=True)]
    provider.script(streamed(*({"tool_calls": [part]} for part in parts)))
    calls = stream("gemini/m", api_base=provider.url)[1].raw.choices[0].message.tool_calls
    assert [call.function for call in calls] == functions


def test_a_stream_is_read_wherever_its_bytes_are_split():
    events = [json.dumps(each, ensure_ascii=False) for each in streamed("é\u2028", "b").events[:-1]]
    data = (": keep-alive\r\n\r\n" + "".join(f"data:{event}\r\n\r\n" for event in events)).encode()
    chat = format_at("/v1/chat/completions?v=1")
    joiner = chat.joiner()
    for position in range(len(data)):
        joiner.feed(data[position : position + 1])
    assert (joiner.is_whole, joiner.body()["choices"][0]["message"]["content"]) == (True, "é\u2028b")
    assert chat.tokens(joiner.body())[:2] == (1000, 500)


def test_a_stream_that_drops_after_its_end_is_whole(provider):
    provider.script(Answer(events=streamed("a").events[:-1], drops=True))
    assert stream("gpt-6-luna")[1].total_tokens == 1500


def test_half_a_surrogate_pair_is_sent_as_the_replacement_character(provider):
    provider.script("x", Answer(message()))
    for model in ("gpt-6-luna", CLAUDE):
        llm.call(model, [{"role": "user", "content": "a\ud83d 😀"}])
    assert [provider.seen[0].said, provider.seen[1].said[0]["text"]] == ["a\ufffd 😀"] * 2
