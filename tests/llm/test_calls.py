"""`llm` outside a Run."""

import asyncio
import json
import subprocess
import sys
from contextlib import aclosing

import pydantic
import pytest
from provider import KEY, PRICE, Answer, completion, refusal, streamed

from evalstand import llm
from evalstand.llm.providers import PROVIDERS

HELLO = [{"role": "user", "content": "hello"}]
TOOL_CALL = {"id": "t1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}


def stream(model="gpt-4o-mini", **params):
    async def read():
        pieces = llm.acall_stream(model, HELLO, **params)
        return [piece async for piece in pieces], pieces.response

    return asyncio.run(read())


def test_a_reply_has_its_text_tokens_and_cost_and_is_not_replayed(provider):
    reply = llm.call("gpt-4o-mini", HELLO, temperature=0, top_k=3, seed=None)
    assert (reply.text, reply.model, reply.cached) == ("reply 1", "gpt-4o-mini", False)
    assert (reply.input_tokens, reply.output_tokens, reply.total_tokens) == (1000, 500, 1500)
    assert reply.cost_usd == pytest.approx(PRICE)
    assert reply.raw.choices[0].message.tool_calls is None
    [seen] = provider.seen
    assert (seen.path, seen.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert seen.body == {"model": "gpt-4o-mini", "messages": HELLO, "temperature": 0, "top_k": 3}
    assert asyncio.run(llm.acall("openai/gpt-4o-mini", HELLO, temperature=0, top_k=3)).text == "reply 2"


def test_a_sync_call_works_inside_an_event_loop(provider):
    async def blocking():
        return llm.call("gpt-4o-mini", HELLO).text

    assert asyncio.run(blocking()) == "reply 1"


def test_a_tool_call_can_be_read_and_sent_back(provider):
    provider.script(completion(None, tool_calls=[TOOL_CALL], finish="tool_calls"), "Rain")
    reply = llm.call("gpt-4o-mini", HELLO, tools=[{"type": "function", "function": {"name": "weather"}}])
    message = reply.raw.choices[0].message
    assert (reply.text, message.tool_calls[0].function.name) == ("", "weather")
    llm.call("gpt-4o-mini", [*HELLO, message, {"role": "tool", "tool_call_id": "t1", "content": "wet"}])
    assert provider.seen[1].body["messages"][1]["tool_calls"] == [TOOL_CALL]


def test_a_pydantic_model_becomes_a_strict_schema(provider):
    class Order(pydantic.BaseModel):
        item: str
        default: int = 1

    llm.call("gpt-4o-mini", HELLO, response_format=Order)
    wanted = provider.seen[0].body["response_format"]["json_schema"]
    assert (wanted["name"], wanted["strict"], wanted["schema"]["additionalProperties"]) == ("Order", True, False)
    assert wanted["schema"]["required"] == ["item", "default"]
    assert wanted["schema"]["properties"]["default"] == {"title": "Default", "type": "integer"}


def test_a_stream_gives_its_pieces_then_the_whole_reply(provider):
    parts = [{"name": "weather", "arguments": '{"city"'}, {"arguments": ': "Oslo"}'}]
    calls = [{"tool_calls": [{"index": 0, "id": "t1" * (n == 0), "function": part}]} for n, part in enumerate(parts)]
    provider.script(streamed("Hel", "", "lo", *calls))
    pieces, reply = stream()
    assert (pieces, reply.text, reply.cost_usd) == (["Hel", "lo"], "Hello", pytest.approx(PRICE))
    assert reply.raw.choices[0].message.tool_calls == [TOOL_CALL]
    assert provider.seen[0].body["stream_options"] == {"include_usage": True}


@pytest.mark.parametrize("drops", [True, False])
def test_a_stream_that_breaks_off_is_an_error_and_is_not_sent_again(provider, drops):
    provider.script(Answer(events=streamed("Hel", ends=False).events, drops=drops))
    with pytest.raises(llm.LLMError, match="broke off"):
        stream()
    assert len(provider.seen) == 1


@pytest.mark.parametrize(
    ("usage", "tokens", "cost"),
    [
        (None, None, None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None, None),
        ({"prompt_tokens": 1000}, None, None),
        ({"prompt_tokens": 1000, "completion_tokens": 500, "cost": 0.25}, 1500, 0.25),
        ({"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1500}, 1500, PRICE),
        (
            {"prompt_tokens": 1000, "completion_tokens": 500, "prompt_tokens_details": {"cached_tokens": 800}},
            1500,
            39e-5,
        ),
    ],
)
def test_what_the_provider_did_not_count_is_unknown(provider, usage, tokens, cost):
    provider.script(completion("x", usage=usage))
    reply = llm.call("gpt-4o-mini", HELLO)
    assert (reply.total_tokens, reply.cost_usd) == (tokens, pytest.approx(cost))


@pytest.mark.parametrize("model", ["ollama/deepseek-r1:8b", "house-model", "openrouter/deepseek-r1:free"])
def test_a_model_without_a_price_has_an_unknown_cost(provider, model):
    reply = llm.call(model, HELLO, api_base=provider.url)
    assert (reply.total_tokens, reply.cost_usd) == (1500, None)


@pytest.mark.parametrize("name", [name for name, each in PROVIDERS.items() if each.api == "openai"])
def test_each_provider_gets_its_own_key_at_its_own_address(provider, monkeypatch, name):
    about = PROVIDERS[name]
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Private: 1")
    monkeypatch.setenv(about.url_variables[0], f"{provider.root}/")
    monkeypatch.setenv(about.key_variables[0], f"key-of-{name}")
    llm.call(f"{name}/org/m:7b", HELLO)
    [seen] = provider.seen
    paths = {"azure": "/openai/v1", "ollama": "/v1", "vllm": "/v1", "llamacpp": "/v1"}
    assert seen.path == f"{paths.get(name, '')}/chat/completions"
    assert (seen.body["model"], seen.headers["authorization"]) == ("org/m:7b", f"Bearer key-of-{name}")
    assert ("openai-organization" in seen.headers, "x-private" in seen.headers) == (name == "openai",) * 2


@pytest.mark.parametrize(
    ("ending", "query"), [("/chat/completions", ""), ("/?v=1", "?v=1"), ("/chat/completions?v=1", "?v=1")]
)
def test_an_address_may_be_pasted_whole(provider, ending, query):
    llm.call(" OpenAI/gpt-4o-mini ", HELLO, api_base=provider.url + ending, api_key=pydantic.SecretStr("its-own"))
    [seen] = provider.seen
    assert (seen.path, seen.body["model"]) == (f"/v1/chat/completions{query}", "gpt-4o-mini")
    assert seen.headers["authorization"] == "Bearer its-own"


@pytest.mark.parametrize(
    "address", ["127.0.0.1:1/v1", "http://127.0.0.1:port/v1", "http://[127.0.0.1/v1", "http:///v1"]
)
def test_an_address_that_is_no_url_is_named(provider, address):
    with pytest.raises(llm.LLMError, match=r"The address of m is .* Set OPENAI_BASE_URL"):
        llm.call("m", HELLO, api_base=address)


def test_a_garbled_reply_and_a_servers_error_inside_a_stream_are_tried_again(provider):
    provider.script(Answer(events=["{oops"], headers={"content-type": "application/json"}), "whole")
    assert llm.call("gpt-4o-mini", HELLO).text == "whole"
    failing = Answer(events=[{"error": {"message": "boom", "type": "server_error"}}])
    provider.script(failing, Answer(events=["null", *streamed("a").events]))
    assert stream()[0] == ["a"]


def test_a_stream_can_be_read_in_part(provider):
    async def first():
        async with aclosing(llm.acall_stream("gpt-4o-mini", HELLO)) as pieces:
            return await anext(pieces), pieces.response

    provider.script(streamed("a", "b"))
    assert asyncio.run(first()) == ("a", None)


def test_the_older_name_of_the_address_variable_works(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", provider.url)
    monkeypatch.setenv("OPENAI_BASE_URL", "")
    assert llm.call("gpt-4o-mini", HELLO).text == "reply 1"


def test_another_prefix_goes_through_litellm(provider):
    params = {"api_base": provider.url, "api_key": KEY}
    provider.script(refusal(500, "oops", retry_after=0), completion("one", usage=None), streamed("a", "b"))
    reply = llm.call("lm_studio/m", HELLO, **params)
    assert (reply.text, reply.total_tokens, reply.cost_usd, len(provider.seen)) == ("one", None, None, 2)
    assert stream("lm_studio/m", **params)[0] == ["a", "b"]
    with pytest.raises(llm.LLMError, match="Did you mean 'anthropic'"):
        llm.call("antropic/claude", HELLO, **params)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (refusal(400, "too long"), "400 from 127.0.0.1.*: too long"),
        (Answer({"error": {"message": "upstream died"}}), "no completion: upstream died"),
        (Answer({"choices": []}), "no completion"),
        (Answer("<html>"), "no completion: <html>"),
    ],
)
def test_a_reply_that_no_retry_can_mend_is_an_error_at_once(provider, answer, words):
    provider.script(answer)
    with pytest.raises(llm.LLMError, match=words):
        llm.call("gpt-4o-mini", HELLO)
    assert len(provider.seen) == 1


def test_retries_are_ours_alone_and_are_limited(provider):
    provider.script(refusal(500, "oops", retry_after=0))
    with pytest.raises(llm.LLMError, match="after 3 tries: oops") as raised:
        llm.call("gpt-4o-mini", HELLO, max_retries=2)
    assert (len(provider.seen), raised.value.status_code) == (3, 500)


@pytest.mark.parametrize(
    ("arguments", "params", "words"),
    [
        ((None, HELLO), {}, "ctx.model is None unless"),
        (("m", "hello"), {}, "messages must be a list"),
        (("openai/", HELLO), {}, "must be a name"),
        (("m", ["hello"]), {}, "messages must be a list"),
        (("anthropic/m", [{"content": "hello"}]), {}, "messages must be a list"),
        (("m", HELLO), {"cache": False}, "bypass_cache=True"),
        (("m", HELLO), {"timeout": "soon"}, "timeout must be a number from 0 up, not 'soon'"),
        (("m", HELLO), {"stream": True}, "acall_stream"),
        (("m", [{"role": "user", "content": b"x"}]), {}, "must be JSON data"),
    ],
)
def test_wrong_arguments_are_named(provider, arguments, params, words):
    with pytest.raises(TypeError, match=words):
        llm.call(*arguments, **params)


def test_importing_llm_loads_no_sdk():
    code = "import sys, json, evalstand.llm; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert not {"aiohttp", "openai", "anthropic", "litellm", "genai_prices", "pydantic"} & set(loaded)


def test_installing_the_instruments_does_not_load_llm():
    code = "import sys; from evalstand.instruments import install; install(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, text=True).stdout.split()
    assert not {"evalstand.llm", "sqlite3", "httpx", "opentelemetry"} & set(loaded)
