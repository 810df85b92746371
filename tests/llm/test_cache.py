"""Paying for each call once: the cache, calls in flight, and cassettes."""

import json
import signal
import threading

import pytest
from harness import files_of, wait_until
from provider import KEY, PRICE, Answer, Provider, streamed


def outputs(project, run):
    return [result["output"] for result in project.results(run)]


def test_repeats_and_repeated_requests_differ_and_a_second_run_replays_each(project, provider, write_eval):
    write_eval("""
        async def task(n):
            return [await ask("same"), await asyncio.to_thread(lambda: llm.call("gpt-4o-mini", user("same")).text)]
        evaluate(name="qa", cases=numbered(1), task=task, repeat=3, scorers=[lambda output: "aiohttp" in sys.modules])
    """)
    first, second = project.run(afresh=True), project.run(afresh=True)
    assert len({text for pair in outputs(project, first) for text in pair}) == len(provider.seen) == 6
    assert outputs(project, second) == outputs(project, first)
    assert (first["passed"], second["passed"]) == (3, 0)  # no client is imported unless a call misses
    assert (first["total_cost_usd"], first["cache_hit_rate"]) == (pytest.approx(6 * PRICE), 0)
    assert (second["total_cost_usd"], second["cache_hits"], second["cost_is_complete"]) == (0, 6, True)
    assert second["uncached_cost_usd"] == pytest.approx(6 * PRICE)
    assert [node["name"] for node in project.results(second)[0]["traces"]] == ["cached call"] * 2

    assert "skips the cache" in project.cli("run", "--offline", "--no-cache", code=1).out
    assert project.run("--no-cache")["cache_bypassed"]
    assert len(provider.seen) == 12
    assert outputs(project, project.run()) == outputs(project, first)


def test_any_difference_is_a_miss_and_errors_are_never_stored(project, provider, write_eval):
    other = Provider()
    write_eval(f"""
        variants = [{{}}, {{"stop": ["x"]}}, {{"tools": [{{"type": "function"}}]}}, {{"tool_choice": "none"}},
                    {{"api_base": "{other.url}"}}, {{"bypass_cache": True}}, {{"user": "bad"}},
                    {{"timeout": 9, "api_key": "another-key"}}, {{"api_base": "{other.url}?deployment=2"}}]
        evaluate(name="qa", cases=numbered(9), task=lambda n: ask("q", **variants[n]))
    """)
    provider.answer = lambda seen: Answer({"error": {"message": "boom"}}) if "user" in seen.body else "fine"
    assert project.run("--concurrency", "1")["counts"]["error"] == 1
    assert (len(provider.seen), len(other.seen)) == (6, 2)
    provider.script("fine")
    assert project.run()["counts"]["error"] == 0
    assert sorted(seen.body.get("user", "") for seen in provider.seen[6:]) == ["", "bad"]
    other.stop()


def test_a_request_in_flight_is_joined_and_paid_for_once(project, provider, write_eval):
    write_eval('evaluate(name="qa", cases=numbered(8), task=lambda n: ask("same"))')
    run = project.run()
    assert (outputs(project, run), len(provider.seen)) == (["reply 1"] * 8, 1)
    assert (run["total_cost_usd"], run["uncached_cost_usd"]) == pytest.approx((PRICE, 8 * PRICE))


def test_a_reply_is_found_in_the_cache_while_other_calls_are_in_flight(project, provider, write_eval):
    write_eval("""
        log = open("log.txt", "w")  # never closed
        async def task(n):
            log.write(str(n))
            return await ask(n, "groq/m" if n % 2 else "gpt-4o-mini", user=os.getenv(f"NEW{n}"))
        evaluate(name="qa", cases=numbered(4), task=task)
    """)
    project.env |= {"GROQ_BASE_URL": provider.url, "GROQ_API_KEY": KEY}
    first = outputs(project, project.run())
    run = project.run(env={"NEW0": "yes", "GROQ_API_KEY": ""}, afresh=True)
    assert outputs(project, run) == ["reply 5", *first[1:]]
    assert (run["cache_hits"], run["total_cost_usd"]) == (3, pytest.approx(PRICE))
    assert (project.root / "log.txt").read_text() == "0123"


def test_no_reply_that_a_task_was_given_is_lost_to_a_kill(project, provider, write_eval):
    write_eval("""
        async def task(n):
            reply = await llm.acall("gpt-4o-mini", user(n))
            if n == 25 and not reply.cached:
                os.kill(os.getpid(), 9)
            return reply.cached
        evaluate(name="qa", cases=numbered(40), task=task)
    """)
    project.cli("run", "--concurrency", "20", code=-9)
    assert outputs(project, project.run())[25] is True


def test_a_stream_is_replayed_in_its_pieces(project, provider, write_eval):
    write_eval("""
        async def task(n):
            return [piece async for piece in llm.acall_stream("gpt-4o-mini", user(n))]
        evaluate(name="qa", cases=numbered(1), task=task)
    """)
    provider.script(streamed("a", "bc", "d"))
    assert outputs(project, project.run()) == outputs(project, project.run()) == [["a", "bc", "d"]]
    assert len(provider.seen) == 1


def test_calls_in_flight_at_ctrl_c_finish_into_the_cache(project, provider, write_eval):
    write_eval('evaluate(name="qa", cases=numbered(6), task=ask)')
    released = threading.Event()
    provider.answer = lambda seen: released.wait(60) and "late"
    process = project.start("run", "--concurrency", "4")
    wait_until(lambda: len(provider.seen) == 4)
    process.send_signal(signal.SIGINT)
    wait_until(lambda: list(project.record.glob("runs/*/complete")))
    released.set()
    assert project.finish(process).code == 130
    assert (project.run()["cache_hits"], len(provider.seen)) == (4, 6)


def test_two_processes_share_the_cache(project, provider, write_eval):
    write_eval(
        "evaluate(name='qa', cases=numbered(60), task=lambda n: ask(f\"{os.environ['WHO']} {n}\"), scorers=[said])"
    )
    for done in map(project.finish, [project.start("run", env={"WHO": who}) for who in "ab"]):
        assert (done.code, "Warning" in done.text) == (0, False)
    assert [project.run(env={"WHO": who})["cache_hits"] for who in "ab"] == [60, 60]


def test_a_damaged_cache_stops_the_run_rather_than_pay_again(project, provider, write_eval):
    write_eval('evaluate(name="qa", cases=numbered(20), task=ask)')
    project.write(".evalstand/cache/replies.sqlite", b"not a database" * 100)
    assert "evalstand clean --cache" in project.cli("run", code=2).out
    assert provider.seen == []


def test_a_cassette_is_sorted_and_replays_offline_with_no_key_or_server(project, provider, write_eval):
    write_eval('evaluate(name="qa", cases=numbered(int(os.getenv("N", 4))), task=ask, scorers=[said])')
    recorded = outputs(project, project.run())
    project.run("--cassette", "replies/all.jsonl")  # from the cache
    path = project.root / "replies/all.jsonl"
    text = path.read_text()
    assert [json.loads(line)["request"]["messages"][0]["content"] for line in text.splitlines()] == list("0123")

    project.cli("clean", "--cache", code=0)
    project.write("pyproject.toml", '[tool.evalstand]\ncassette = "replies/all.jsonl"\noffline = true')
    for saved in (text.encode(), f"\n{text}\n".replace("\n", "\r\n").encode("utf-16")):
        path.write_bytes(saved)
        run = project.run(env={"OPENAI_API_KEY": "", "OPENAI_BASE_URL": "", "N": "5"}, code=1)
        *replayed, missed = project.results(run)
        assert [result["output"] for result in replayed] == recorded
        assert "not in replies/all.jsonl" in missed["error"]
        assert (path.read_bytes(), len(provider.seen), run["cost_is_complete"]) == (saved, 4, True)

    project.run("--online", env={"N": "5"}, code=0)
    assert path.read_text().startswith(text)
    assert len(provider.seen) == len(path.read_text().splitlines()) == 5

    path.write_text(f"{text}<<<<<<< HEAD\n")
    assert "replies/all.jsonl line 5 is not a recorded reply" in " ".join(project.cli("run", code=2).out.split())


def test_a_key_that_is_echoed_is_in_no_file(project, provider, write_eval):
    given = "sk-given-in-code-0123"
    project.env["PART"] = given[::-1]
    write_eval("""
        keys = [None, os.environ["PART"][::-1]]
        evaluate(name="qa", cases=numbered(4), task=lambda n: ask(f"{n} {keys[1] * (n % 2)}", api_key=keys[n % 2]),
                 scorers=[lambda output: "sk-" in output])
    """)

    def echo(seen):
        key = seen.headers["authorization"]
        return f"you sent {key}" if seen.said[0] in "01" else Answer({"error": {"message": f"{key} is odd"}}, 400)

    provider.answer = echo
    done = project.cli("run", "--cassette", "replies.jsonl", "--junit", "junit.xml")
    assert project.run()["passed"] == 2  # a replayed reply still shows a scorer the leak
    project.cli("build", code=0)
    files = files_of(project.root) | {"terminal": done.text.encode()}
    assert b"you sent Bearer [masked api_key]" in files["replies.jsonl"]
    assert [name for name, data in files.items() if KEY.encode() in data or given.encode() in data] == []


@pytest.mark.parametrize("kept_in", ["cache", "cassette", "cache, with a new cassette"])
def test_a_retry_raises_no_later_score_and_loses_no_reply(project, provider, write_eval, kept_in):
    write_eval('evaluate(name="qa", cases=numbered(4), task=ask, scorers=[lambda output: output == "right"])')
    cassette = ["--cassette", "replies.jsonl"] * ("cassette" in kept_in)
    answers = {"0": "right", "1": "wrong", "2": "wrong", "3": Answer({"error": {"message": "boom"}}, 400)}
    provider.answer = lambda seen: answers[seen.said]
    project.run(*cassette * (kept_in == "cassette"))
    if kept_in == "cassette":
        project.cli("clean", "--cache", code=0)
    provider.answer = lambda seen: "right" if seen.said != "2" or seen.number > 7 else "wrong"
    assert [project.run("--rerun", "failed", *cassette)["passed"] for _ in range(2)] == [3, 4]
    assert len(provider.seen) == 8

    # The case that crashed had no reply to protect, so the one that it has paid for since is kept.
    assert outputs(project, project.run(*cassette)) == ["right", "wrong", "wrong", "right"]
    assert len(provider.seen) == 8
    project.run("--rerun", "all", *cassette)
    assert (project.run(*cassette)["passed"], len(provider.seen)) == (4, 12)


def test_a_rerun_has_the_latency_that_its_replies_had_and_says_so(project, provider, write_eval):
    write_eval("""
        async def task(n):
            return [await ask("first"), *await asyncio.gather(*map(ask, "abc"))]
        evaluate(name="qa", cases=numbered(1), task=task, scorers=[said])
    """)
    project.write("pyproject.toml", '[tool.evalstand]\ncassette = "replies.jsonl"')
    assert project.run()["cached_latency_count"] == 0
    path = project.root / "replies.jsonl"
    entries = [json.loads(line) for line in path.read_text().splitlines()]  # a, b, c, first

    def record(*seconds):
        lines = [entry | {"latency_ms": each and each * 1000} for entry, each in zip(entries, seconds, strict=True)]
        path.write_text("\n".join(map(json.dumps, lines)))

    record(10, 30, 20, 20)
    said = " ".join(project.cli("run", "--gate", "latency_p95<=55", code=0).out.split())
    assert "s (original)" in said and "latency of 1 reused result is the original one" in said
    run = project.run("--gate", "latency_p95<=45", code=1)
    [result] = project.results(run)
    assert result["latency_ms"] < 5000 and 50_000 <= result["uncached_latency_ms"] < 55_000
    assert (run["latency_ms"]["p50"], run["cached_latency_count"]) == (result["uncached_latency_ms"], 1)
    assert project.cli("rescore", "latest", "--json", code=0).json["runs"][0]["latency_ms"] == run["latency_ms"]

    record(10, None, 20, 20)
    run = project.run("--gate", "latency_p95<=55", code=1)
    assert (run["latency_ms"]["p50"], project.results(run)[0]["uncached_latency_ms"]) == (None, None)


def test_cached_calls_in_a_pool_overlap_although_they_begin_a_little_apart(project, provider, write_eval):
    write_eval("""
        from concurrent.futures import ThreadPoolExecutor
        from threading import Barrier
        together = Barrier(2)
        def job(n):
            together.wait()
            time.sleep(0.02 * n)
            return llm.call("gpt-4o-mini", user(n)).text
        evaluate(name="qa", cases=numbered(1), task=lambda n: list(ThreadPoolExecutor(2).map(job, [0, 1])))
    """)
    project.run("--cassette", "replies.jsonl")
    path = project.root / "replies.jsonl"
    path.write_text(
        "\n".join(json.dumps(json.loads(line) | {"latency_ms": 9e4}) for line in path.read_text().splitlines())
    )
    assert 9e4 <= project.run("--cassette", "replies.jsonl")["latency_ms"]["p50"] < 1e5


def test_a_retry_that_is_killed_does_not_pay_again(project, provider, write_eval):
    write_eval("""
        async def task(n):
            text = await ask(n)
            if Path("kill").exists():
                Path("kill").unlink()
                os.kill(os.getpid(), 9)
            return text
        evaluate(name="qa", cases=numbered(1), task=task, scorers=[lambda output: False])
    """)
    project.run()
    project.write("kill", "")
    project.cli("run", "--rerun", "failed", code=-9)
    runs = [project.run("--rerun", "failed"), project.run("--rerun", "failed"), project.run()]
    assert [outputs(project, run) for run in runs] == [["reply 2"], ["reply 3"], ["reply 1"]]
