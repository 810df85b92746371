"""Executing slots: statuses, faults of tasks and scorers, timeouts, concurrency, and what is kept of each Attempt."""

import subprocess

import pytest


def by_case(results):
    return {result["case_id"]: result for result in results}


def test_the_status_is_the_first_of_five_that_applies(project):
    project.write_eval("""
        answers = {
            "error": [True, True], "fail": [False, None], "unmeasured": [None, None], "scored": [0.0, None],
            "pass": [True, 0.0], "pass-beside-broken": [True, None], "fail-beside-pass": [True, False],
        }
        def task(name):
            if name == "error":
                raise ValueError("no answer")
            return answers[name]
        cases = [Case(name, name) for name in answers]
        evaluate(name="qa", cases=cases, task=task, scorers=[lambda output: output[0], lambda output: output[1]])
    """)

    results = by_case(project.results(project.run(code=1)))

    assert [result["status"] for result in results.values()] == [name.partition("-")[0] for name in results]
    assert results["pass-beside-broken"]["broken_scorers"] == 1
    error = results["error"]
    assert (error["error"], error["scores"]) == ("ValueError: no answer", [])
    assert error["error_frames"] == ['  qa_eval.py:16 in task\n    raise ValueError("no answer")']


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_nine_errors_and_a_pass_meet_no_threshold(project, kind):
    project.write_eval(f"""
        class Unprintable(Exception):
            def __str__(self): raise RuntimeError
        errors = [
            KeyboardInterrupt(), asyncio.CancelledError(), StopIteration(), GeneratorExit(), Unprintable(),
            ExceptionGroup("group", [KeyError("inner")]), OSError(28, "No space left"), MemoryError(),
        ]
        {kind} task(n):
            if n == 8:
                sys.exit(0)
            if n < 8:
                raise errors[n]
            return n
        evaluate(name="qa", cases=numbered(10), task=task, scorers=[exact])
    """)

    done = project.cli("run", "--threshold", 0.5, code=1)

    assert "10.0% (1.8%–40.4%; 9 crashed)" in done.out
    assert "qa: 1 of 10 pass; 9 crashed." in done.out
    results = project.results()
    assert [result["status"] for result in results] == ["error"] * 9 + ["pass"]
    assert results[5]["error"] == "KeyError: 'inner'"
    assert results[8]["error"].startswith("SystemExit")


def test_an_exit_or_a_cancellation_inside_an_async_task_ends_only_that_case(project):
    project.write_eval("""
        async def leave():
            sys.exit(3)
        async def task(n):
            if n == 0:
                await asyncio.gather(leave())
            if n == 1:
                asyncio.current_task().cancel()
                await asyncio.sleep(0)
            return n
        evaluate(name="qa", cases=numbered(3), task=task, scorers=[exact])
    """)

    assert [each["status"] for each in project.results(project.run(code=1))] == ["error", "error", "pass"]


def test_a_task_that_never_returns_times_out_gives_up_its_place_and_lets_the_process_exit(project):
    project.write_eval("""
        import threading
        from concurrent.futures import ThreadPoolExecutor
        def hang():
            threading.Event().wait()
        async def stubborn():
            while True:
                try:
                    await asyncio.sleep(1000)
                except asyncio.CancelledError:
                    pass
        async def blocks_the_loop():
            time.sleep(0.6)
        tasks = {
            "sync": hang,
            "stubborn": stubborn,
            "to_thread": lambda: asyncio.to_thread(hang),
            "pool": lambda: ThreadPoolExecutor().submit(hang).result(),
            "blocking": blocks_the_loop,
            "slow-scorer": lambda: None,
        }
        def slow(output):
            time.sleep(0.6)
            return True
        evaluate(name="qa", cases=[Case(name, name) for name in tasks], task=lambda name: tasks[name](), scorers=[slow])
    """)

    results = by_case(project.results(project.run("--timeout", 0.5, "--concurrency", 1, code=1)))

    assert results.pop("slow-scorer")["status"] == "pass"
    assert {each["error"] for each in results.values()} == {"TimeoutError: the task did not finish within 0.5 s"}
    assert "threading.Event().wait()" in results["sync"]["error_frames"][-1]
    assert "asyncio.sleep(1000)" in results["stubborn"]["error_frames"][-1]


def test_a_module_level_async_client_and_asyncio_run_in_a_sync_task_both_work(project):
    project.write_eval("""
        import contextvars
        lock = asyncio.Lock()  # binds to the first loop that waits on it, as a client's pool does
        setting = contextvars.ContextVar("setting")
        setting.set("at import")
        async def ask(n):
            async with lock:
                await asyncio.sleep(0)
            return n
        async def cases():
            await asyncio.gather(ask(0), ask(1))
            return numbered(3)
        def own_loop(n):
            assert setting.get() == "at import"
            setting.set("leaked")
            return asyncio.run(asyncio.sleep(0, n))
        evaluate(name="client", cases=cases, task=ask, scorers=[exact])
        evaluate(name="awaitable", cases=cases, task=lambda n: ask(n), scorers=[exact])
        evaluate(name="own-loop", cases=numbered(20), task=own_loop, scorers=[exact])
    """)

    assert [run["passed"] for run in project.cli("run", "--json", code=0).json["runs"]] == [3, 3, 20]


def test_a_scorer_that_gives_no_score_leaves_the_case_unmeasured_with_the_reason(project):
    answers = {"float('nan')": "nan", "7": "7", "-0.1": "-0.1", "'0.5'": "'0.5'", "None": "None", "[True]": "[True]"}
    reasons = {code: f"The scorer returned {shown}." for code, shown in answers.items()}
    reasons |= {"1 / 0": "ZeroDivisionError", "sys.exit()": "SystemExit", "Score('s', 7)": "from 0 to 1, not 7"}
    project.write_eval(f"""
        cases = [Case(code, code) for code in {list(reasons)}]
        evaluate(name="qa", cases=cases, task=str, scorers=[lambda output: eval(output)])
    """)

    run = project.run(code=1)

    assert (run["counts"]["unmeasured"], run["mean_score"], run["pass_rate"]) == (len(reasons), None, None)
    for result in project.results(run):
        assert reasons[result["case_id"]] in result["scores"][0]["error"]


@pytest.mark.parametrize(("words", "limit"), [([], 8), (["--concurrency", 40], 40)])
def test_as_many_cases_are_in_flight_as_the_concurrency_and_no_more(project, words, limit):
    project.write_eval(f"""
        import threading
        flying, together, waiting = set(), threading.Barrier({limit}, timeout=20), asyncio.Barrier({limit})
        def blocking(n):
            flying.add(n)
            together.wait()
            return len(flying)
        async def awaiting(n):
            flying.add(n)
            await asyncio.wait_for(waiting.wait(), 20)
            return len(flying)
        def within_limit(output, expected):
            flying.remove(expected)
            return output <= {limit}
        for task in (blocking, awaiting):
            evaluate(name=task.__name__, cases=numbered({limit * 3}), task=task, scorers=[within_limit])
    """)

    assert [run["passed"] for run in project.cli("run", "--json", *words, code=0).json["runs"]] == [limit * 3] * 2


def test_each_repeat_is_a_result_of_its_own_with_an_untouched_input(project):
    project.write_eval("""
        def task(messages, ctx):
            messages.append(ctx.repeat)
            return messages
        evaluate(name="qa", cases=[Case("a", ["hi"], ["hi", 1])], task=task, scorers=[exact], repeat=3)
    """)

    done = project.cli("run", code=1)

    assert [f"a#{n}" in done.out for n in range(4)] == [False, True, False, False]  # a case is listed once
    assert "1 pass, 2 fail" in done.out
    assert [(each["repeat_index"], each["input"], each["output"], each["status"]) for each in project.results()] == [
        (0, ["hi"], ["hi", 0], "fail"),
        (1, ["hi"], ["hi", 1], "pass"),
        (2, ["hi"], ["hi", 2], "fail"),
    ]


@pytest.mark.parametrize("words", [[], ["-s"]])
def test_what_is_printed_stays_with_its_attempt_and_s_lets_it_through(project, words):
    project.write_eval("""
        import logging, threading
        logging.basicConfig(format="%(message)s")
        together = threading.Barrier(2, timeout=20)
        def task(n):
            print(f"out {n}")
            together.wait()
            print(f"err {n}", file=sys.stderr)
            logging.warning("logged %d", n)
            os.system("echo from a child")
            return n
        async def noisy(output):
            print(f"scored {output}")
            return True
        evaluate(name="qa", cases=numbered(2), task=task, scorers=[noisy])
    """)

    done = project.cli("run", "--json", *words, code=0)

    logs = [result["log"] for result in project.results(done.json["runs"][0])]
    assert logs == [f"out {n}\nerr {n}\nlogged {n}\nscored {n}\n" for n in range(2)]
    assert {text in done.err for text in ("out 0", "err 1", "logged 0", "scored 1")} == {bool(words)}


def test_a_column_sees_the_result_and_breaks_only_its_own_cell(project):
    project.write_eval("""
        columns = {"inverse": lambda r: 1 / r.output, "seen": lambda r: f"{r.case_id} {r.expected} {r.mean_score}"}
        evaluate(name="qa", cases=numbered(2), task=lambda n: n, scorers=[exact], columns=columns)
    """)

    assert [result["columns"] for result in project.results(project.run(code=0))] == [
        {"inverse": {"error": "ZeroDivisionError: division by zero"}, "seen": {"value": "c0 0 1.0"}},
        {"inverse": {"value": 1.0}, "seen": {"value": "c1 1 1.0"}},
    ]


def test_traces_keep_their_parents_and_their_case_across_gather(project):
    project.write_eval("""
        @trace("decorated")
        async def leaf():
            await asyncio.sleep(0)
        async def branch(name):
            with trace(name):
                await asyncio.sleep(0)
                await leaf()
        async def task(n):
            with trace(f"root{n}"):
                await asyncio.gather(branch(f"left{n}"), branch(f"right{n}"))
        with trace("outside any case"):
            evaluate(name="qa", cases=numbered(2), task=task)
    """)

    for n, result in enumerate(project.results(project.run())):
        names = {node["id"]: node["name"] for node in result["traces"]}
        assert sorted((node["name"], names.get(node["parent_id"])) for node in result["traces"]) == [
            ("decorated", f"left{n}"),
            ("decorated", f"right{n}"),
            (f"left{n}", f"root{n}"),
            (f"right{n}", f"root{n}"),
            (f"root{n}", None),
        ]


def test_the_git_commit_and_dirty_flag_are_recorded(project):
    def git(*words):
        command = ["git", "-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false", *words]
        return subprocess.check_output(command, cwd=project.root, env=project.env, text=True).strip()

    def state():
        run = project.run(code=0)
        return run["git_sha"], run["git_dirty"]

    project.write("helper.py", "")
    project.write_eval("import helper\nevaluate(name='qa', cases=numbered(1), task=str)")
    git("init", "-q")
    git("add", ".")
    assert state() == (None, True)

    git("commit", "-qm", "Start")
    (project.root / ".evalstand/.gitignore").write_text("")  # results that Git sees do not count
    assert state() == (git("rev-parse", "HEAD"), False)

    project.write("prompt.txt", "new")
    assert state() == (git("rev-parse", "HEAD"), True)
