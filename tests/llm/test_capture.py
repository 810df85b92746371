"""An application's own calls, through the providers' SDKs, requests and urllib: always metered, and with `--capture`
also recorded, cached and refused offline.
"""

import signal
import threading
import time

import pytest
from every_format import in_its_format
from harness import files_of, wait_until
from provider import KEY, PRICE, Answer, refusal, streamed

CLAUDE_PRICE = 0.0035  # $1 and $5 a million
CLIENTS = """
        import json, openai
        sync, later = openai.OpenAI(), openai.AsyncOpenAI()
        def chat(text, **more):
            return dict(model="gpt-4o-mini", messages=[{"role": "user", "content": str(text)}], **more)
        def text_of(chunks):
            return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
"""
EVERY_WAY = """
        import anthropic, requests, urllib.request
        claude, claude_later = anthropic.Anthropic(), anthropic.AsyncAnthropic()
        url = f"{sync.base_url}chat/completions"

        def for_claude(text):
            return chat(text, max_tokens=9) | {"model": "claude-haiku-4-5"}
        def plain(q):
            return sync.chat.completions.create(**chat(q)).choices[0].message.content
        def stream(q):
            return text_of(sync.chat.completions.create(**chat(q, stream=True)))
        async def stream_later(q):
            return text_of([chunk async for chunk in await later.chat.completions.create(**chat(q, stream=True))])
        async def responses(q):
            return (await later.responses.create(model="gpt-4o-mini", input=q)).output_text
        def responses_stream(q):
            events = sync.responses.create(model="gpt-4o-mini", input=q, stream=True)
            return "".join(getattr(event, "delta", "") for event in events)
        def embedding(q):
            return f"reply {sync.embeddings.create(model='text-embedding-3-small', input=q).data[0].embedding[0]:g}"
        def message(q):
            return claude.messages.create(**for_claude(q)).content[0].text
        async def message_stream(q):
            async with claude_later.messages.stream(**for_claude(q)) as events:
                return await events.get_final_text()
        def by_requests(q):
            lines = requests.post(f"{url}?api-key={sync.api_key}", json=chat(q, stream=True), stream=True).iter_lines()
            chunks = [json.loads(line[5:]) for line in lines if b"{" in line]
            return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
        def by_urllib(q):
            with urllib.request.urlopen(url, json.dumps(chat(q)).encode()) as response:
                return json.load(response)["choices"][0]["message"]["content"]

        ways = [plain, stream, stream_later, responses, responses_stream, embedding, message, message_stream,
                by_requests, by_urllib]
        async def task(n):
            question = f"{os.getenv('ABOUT', 'private')} {n}"
            way = ways[n]
            return await (way(question) if asyncio.iscoroutinefunction(way) else asyncio.to_thread(way, question))
        evaluate(name="qa", cases=numbered(10), task=task, scorers=[lambda output: output[6:].isdecimal()])
"""
PRICES = [*[PRICE] * 5, 0.00002, CLAUDE_PRICE, CLAUDE_PRICE, PRICE, PRICE]


def outputs(project, run):
    return [result["output"] for result in project.results(run)]


def test_calls_are_priced_and_held_to_the_budget_and_their_messages_are_not_recorded(project, provider):
    project.write_eval(CLIENTS + EVERY_WAY)
    provider.answer = in_its_format
    run = project.run("--offline", code=0)
    results = project.results(run)
    assert [result["cost_usd"] for result in results] == pytest.approx(PRICES)
    assert (run["model_calls"], run["input_tokens"], run["cost_is_complete"]) == (10, 10_000, True)
    holders = [name for name, data in files_of(project.root / ".evalstand").items() if b"private" in data]
    assert [name for name in holders if not name.startswith("sources/")] == []  # the eval file's own text is there
    assert {(node["input"], node["output"]) for result in results for node in result["traces"]} == {(None, None)}
    assert "10 requests to models went out despite --offline" in run["warnings"][0]

    run = project.run("--budget", "0.00001", "--cassette", "replies.jsonl", "--requests-per-minute", "1", code=1)
    assert run["stopped"] == "budget"
    assert [warning.split()[1] for warning in run["warnings"] if "Add --capture" in warning] == ["cassette", "limits"]
    assert len(provider.seen) == 11


def test_captured_calls_replay_from_a_cassette_with_no_key_and_are_refused_offline(project, provider):
    project.write_eval(CLIENTS + EVERY_WAY)
    project.write("pyproject.toml", '[tool.evalstand]\ncapture = true\ncassette = "replies.jsonl"')
    provider.answer = in_its_format
    first = project.run("--repeat", "2", code=0)
    assert len(set(outputs(project, first))) == len(provider.seen) == 20
    [node] = project.results(first)[2]["traces"]
    assert (node["input"][0]["content"], node["output"]) == ("private 1", outputs(project, first)[2])
    assert [name for name, data in files_of(project.root).items() if KEY.encode() in data] == []

    project.cli("clean", "--cache", code=0)
    keyless = {"OPENAI_API_KEY": "", "ANTHROPIC_API_KEY": ""}
    keyless |= {"OPENAI_BASE_URL": f"{provider.root}/moved/v1", "ANTHROPIC_BASE_URL": f"{provider.root}/moved"}
    second = project.run("--repeat", "2", "--offline", env=keyless, code=0)
    assert outputs(project, second) == outputs(project, first)
    assert (second["total_cost_usd"], second["cache_hits"], second["warnings"]) == (0, 20, [])
    assert second["uncached_cost_usd"] == pytest.approx(2 * sum(PRICES))

    refused = project.results(project.run("--offline", env={"ABOUT": "new"}, code=1))
    assert all("not in replies.jsonl" in result["traces"][-1]["error"] for result in refused)
    assert all("not in replies.jsonl" in result["error"] for result in refused[:8])
    assert len(provider.seen) == 20


def test_only_whole_replies_are_stored_and_none_that_was_paid_for_is_lost(project, provider):
    project.write_eval(f"""{CLIENTS}
        import httpx2
        async def task(word):
            if word == "other":
                return httpx2.post(f"{{sync.base_url}}search", json=chat(word)).status_code
            if word in ("dropped", "left", "strict"):
                with sync.chat.completions.create(**chat(word, stream=True)) as chunks:
                    return text_of([next(chunks)] if word == "left" else chunks)
            return (await later.chat.completions.create(**chat(word))).choices[0].message.content
        words = ["busy", "dropped", "left", "strict", "other", "shared", "shared", "shared"]
        evaluate(name="qa", cases=[Case(f"c{{n}}", word) for n, word in enumerate(words)], task=task)
    """)

    def answer(seen):
        is_first = [each.said for each in provider.seen[: seen.number]].count(seen.said) == 1
        if is_first and seen.said in ("busy", "shared"):
            return refusal(429, "Slow down", retry_after_ms=1)
        if seen.said == "strict" and "stream_options" in seen.body:
            return refusal(400, "Unknown parameter: stream_options")
        if seen.said == "dropped":
            return Answer(events=streamed("half", ends=False).events, drops=True)
        return in_its_format(seen)

    provider.answer = answer
    first = project.run("--capture")
    asked = sorted(seen.said for seen in provider.seen)
    assert asked == ["busy", "busy", "dropped", "left", "other", "shared", "shared", "strict", "strict"]
    busy, dropped, _, strict, other, *_ = project.results(first)
    assert [node["name"] for node in busy["traces"] if not node["parent_id"]] == ["failed call", "model call"]
    assert (dropped["status"], dropped["unpriced_call_count"], other["traces"]) == ("error", 1, [])
    assert (strict["output"][:5], strict["unpriced_call_count"]) == ("reply", 1)

    assert outputs(project, project.run("--capture")) == outputs(project, first)
    assert sorted(seen.said for seen in provider.seen[9:]) == ["dropped", "other"]


def test_captured_calls_in_flight_at_ctrl_c_finish_into_the_cache(project, provider):
    project.write_eval(f"""{CLIENTS}
        async def task(n):
            if n % 2:
                return (await asyncio.to_thread(sync.chat.completions.create, **chat(n))).id
            return (await later.chat.completions.create(**chat(n))).id
        evaluate(name="qa", cases=numbered(4), task=task)
    """)
    released = threading.Event()
    provider.answer = lambda seen: released.wait(60) and "late"
    process = project.start("run", "--capture")
    wait_until(lambda: len(provider.seen) == 4)
    process.send_signal(signal.SIGINT)
    wait_until(lambda: list(project.record.glob("runs/*/complete")))
    released.set()
    assert project.finish(process).code == 130
    assert (project.run("--capture")["cache_hits"], len(provider.seen)) == (4, 4)


def test_captured_calls_share_the_limits_of_llm(project, provider):
    project.write_eval(f"""{CLIENTS}
        from evalstand import llm
        clients = [llm.call, sync.chat.completions.create]
        evaluate(name="qa", cases=numbered(4), task=lambda n: clients[n % 2](**chat(n)).model)
    """)
    project.write("pyproject.toml", "[tool.evalstand]\ncapture = true\nlimits.openai.calls_in_flight = 1")
    busy = threading.Lock()

    def answer(seen):
        if not busy.acquire(blocking=False):
            return refusal(400, "Two at once")
        time.sleep(0.1)
        busy.release()
        return "fine"

    provider.answer = answer
    assert project.run()["counts"]["error"] == 0


def test_a_sync_call_on_the_loop_does_not_wait_for_an_async_one_that_needs_the_loop(project, provider):
    project.write_eval(f"""{CLIENTS}
        from evalstand import llm
        source = dict(type="base64", media_type="image/png", data="A" * 4000)
        request = chat("") | dict(messages=[dict(role="user", content=[dict(type="image", source=source)])])
        async def task(n):
            if n == 0:
                return (await later.chat.completions.create(**request)).id
            while not Path("asked").exists():
                await asyncio.sleep(0.01)
            return [llm.call(**chat("another")).text, sync.chat.completions.create(**request).id]
        evaluate(name="qa", cases=numbered(2), task=task)
    """)
    project.write("pyproject.toml", "[tool.evalstand]\ncapture = true\nlimits.openai.calls_in_flight = 1")

    def answer(seen):
        project.write("asked", "")
        return wait_until(lambda: len(provider.seen) > 1) and "fine"

    provider.answer = answer
    first, second = project.results(project.run())
    assert (first["output"], second["output"]) == ("c1", ["fine", "c1"])
    assert first["traces"][0]["input"][0]["content"][0]["source"]["data"] == "[image/png, 3,000 bytes]"


def test_a_call_that_the_application_also_reports_counts_once_and_is_free_when_cached(project, provider):
    project.write_eval(f"""{CLIENTS}
        from evalstand.tracing import record_call
        def ask(text):
            return sync.chat.completions.create(**chat(text))
        def after(n):
            record_call(name="mine", model=ask("after").model, cost_usd=0.5)
        def without_price(n):
            record_call(name="mine", input_tokens=1000, output_tokens=ask("tokens").usage.completion_tokens)
        def around(n):
            with trace("mine", cost_usd=0.25):
                ask("around")
        def summed(n):
            ask("one"), ask("two")
            record_call(name="mine", input_tokens=2000, output_tokens=1000, cost_usd=0.125)
        def another(n):
            ask("another")
            record_call(name="mine", model="gemini-pro", input_tokens=5, output_tokens=7, cost_usd=1)
        evaluate(name="qa", cases=numbered(5), task=lambda n: [after, without_price, around, summed, another][n](n))
    """)
    first, second = project.run("--capture"), project.run("--capture")
    costs = [0.5, PRICE, 0.25, 0.125, 1 + PRICE]
    assert [result["cost_usd"] for result in project.results(first)] == pytest.approx(costs)
    assert (first["model_calls"], first["input_tokens"], first["cost_is_complete"]) == (7, 6005, True)
    assert (second["total_cost_usd"], second["uncached_cost_usd"]) == pytest.approx((1, sum(costs)))
