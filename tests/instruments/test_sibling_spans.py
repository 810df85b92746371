"""A call that Anthropic's SDK and an instrumentor both report, in spans side by side."""

import pytest
from provider import Answer


def test_a_call_with_two_spans_side_by_side_counts_once_and_like_calls_each_count(project, provider):
    project.write_eval("""
        import anthropic
        from opentelemetry import trace as otel
        from opentelemetry.sdk.trace import TracerProvider
        otel.set_tracer_provider(TracerProvider())
        client, instrumentor = anthropic.AsyncAnthropic(), otel.get_tracer("instrumentor")

        async def ask(gives_id):
            span = instrumentor.start_span("anthropic.chat")  # it is not made the current span
            messages = [{"role": "user", "content": "hi"}]
            reply = await client.messages.create(model="claude-haiku-4-5", max_tokens=9, messages=messages)
            span.set_attributes({"gen_ai.system": "anthropic", "gen_ai.request.model": "claude-haiku-4-5"})
            span.set_attributes({"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 500})
            span.set_attributes({"gen_ai.response.id": reply.id} if gives_id else {})
            span.end()

        async def task(n):
            await asyncio.gather(ask(n), ask(n), ask(n))
        evaluate(name="qa", cases=numbered(2), task=task)
    """)
    usage = {"input_tokens": 200, "cache_creation_input_tokens": 800, "output_tokens": 500}
    message = {"type": "message", "role": "assistant", "model": "claude-haiku-4-5-20251001", "content": []}
    provider.answer = lambda seen: Answer(message | {"id": f"m{seen.number}", "usage": usage})
    run = project.run()
    assert (run["model_calls"], run["input_tokens"], run["output_tokens"]) == (6, 6000, 3000)
    # $1 a million fresh, $1.25 written to Anthropic's cache, and $5 out.
    assert (run["total_cost_usd"], run["cost_is_complete"]) == (pytest.approx(6 * (200 + 1000 + 2500) / 1e6), True)
    names = [node["name"] for node in project.results(run)[0]["traces"]]
    assert (names.count("anthropic.chat"), names.count("anthropic.messages.create")) == (3, 3)
