"""Traces of code that uses threads, a provider's SDK or OpenTelemetry."""

import pytest
from provider import PRICE

ASK = 'lambda n: client.chat.completions.create(model="gpt-4o-mini", messages=[{"role": "user", "content": str(n)}])'
OPENINFERENCE = """
from openinference.instrumentation.openai import OpenAIInstrumentor as OpenInference
OpenInference().instrument()
"""
GENAI = """
from opentelemetry.instrumentation.openai import OpenAIInstrumentor as GenAI
GenAI().instrument()
"""
OWN_PROVIDER = """
from opentelemetry import trace as otel
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
own = TracerProvider()
own.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=open("spans.txt", "w"))))
otel.set_tracer_provider(own)
"""


def paths(result):
    nodes = {node["id"]: node for node in result["traces"]}

    def path(node):
        return f"{path(nodes[node['parent_id']])}/{node['name']}" if node["parent_id"] else node["name"]

    return sorted(map(path, nodes.values()))


def test_calls_in_gathered_tasks_threads_and_a_shared_pool_stay_with_their_attempt(project, provider):
    project.write_eval("""
        from concurrent.futures import ThreadPoolExecutor
        from threading import Thread
        from evalstand import llm
        pool = ThreadPoolExecutor(2)

        def ask(name, n):
            with trace(name):
                llm.call("gpt-4o-mini", [{"role": "user", "content": f"{name} {n}"}])

        async def task(n):
            with trace("all"):
                thread = Thread(target=ask, args=("thread", n))
                thread.start()
                await asyncio.gather(
                    asyncio.to_thread(thread.join),
                    asyncio.wrap_future(pool.submit(ask, "pool", n)),
                    asyncio.get_running_loop().run_in_executor(None, ask, "executor", n),
                )
        evaluate(name="qa", cases=numbered(6), task=task)
    """)
    for n, result in enumerate(project.results(project.run())):
        names = ["executor", "pool", "thread"]
        assert [path for path in paths(result) if "call" in path] == [f"all/{name}/model call" for name in names]
        asked = sorted(node["input"][0]["content"] for node in result["traces"] if node["kind"] == "call")
        assert asked == [f"{name} {n}" for name in names]


def test_a_call_in_an_unknown_format_leaves_the_cost_incomplete_unless_it_is_recorded(project, provider):
    project.write_eval(f"""
        import openai, urllib.request
        from evalstand.tracing import record_call
        client = openai.OpenAI()
        ask = {ASK}

        def recorded(n):
            plain(n)
            record_call(name="mine", model="m", cost_usd=0.5)

        def plain(n):
            urllib.request.urlopen(f"{{client.base_url}}chat/completions", b'{{"model": "m"}}').read()

        for name, task in dict(sdk=ask, recorded=recorded, plain=plain).items():
            evaluate(name=name, cases=numbered(2), task=task)
    """)
    assert "plain: 2 model calls went untraced" in project.cli("run", afresh=True).out
    runs = {run["name"]: run for run in project.cli("history", "--json").json["runs"]}
    figures = {name: (r["untraced_call_count"], r["cost_is_complete"], r["total_cost_usd"]) for name, r in runs.items()}
    assert figures == {"sdk": (0, True, 2 * PRICE), "plain": (2, False, None), "recorded": (0, True, 1.0)}


@pytest.mark.parametrize(
    "setup", [OPENINFERENCE, GENAI, OPENINFERENCE + GENAI + OWN_PROVIDER], ids=["openinference", "genai", "both"]
)
def test_opentelemetry_spans_become_nodes_and_each_call_counts_once(project, provider, setup):
    project.write_eval(f"""{setup}
import openai
from opentelemetry.trace import get_tracer
from evalstand import llm
client, tracer = openai.OpenAI(), get_tracer("app")
ask = {ASK}

@trace("task")
@tracer.start_as_current_span("agent", attributes={{"gen_ai.usage.input_tokens": 2000}})
def task(n):
    with trace("step"):
        ask(n)
    return llm.call("gpt-4o-mini", [{{"role": "user", "content": f"ours {{n}}"}}]).text
evaluate(name="qa", cases=numbered(3), task=task, scorers=[lambda output: bool(output)])
""")
    run = project.run(code=0)
    assert (run["model_calls"], run["input_tokens"], len(provider.seen)) == (6, 6000, 6)
    assert (run["total_cost_usd"], run["cost_is_complete"]) == (pytest.approx(6 * PRICE), True)
    result = project.results(run)[1]
    assert "task/agent/model call" in paths(result)
    assert any(path.startswith("task/agent/step/") for path in paths(result))
    if OPENINFERENCE in setup:
        direct = next(node for node in result["traces"] if node["name"] == "ChatCompletion")
        assert direct["input"] == [{"role": "user", "content": "1"}]
    if OWN_PROVIDER in setup:
        assert (project.root / "spans.txt").read_text().count('"name": "agent"') == 3
