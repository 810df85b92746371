"""Replies that were cut off at a limit, and streams that dropped, as a Run counts them."""

from provider import Answer, completion

USAGE = {"input_tokens": 70, "output_tokens": 1}


def test_cut_off_replies_of_every_provider_are_counted_also_when_reused(project, provider, write_eval):
    write_eval("""
        MODELS = ["m", "claude-haiku-4-5", "gpt-5.5-pro", "whole"]
        evaluate(name="qa", cases=numbered(4), task=lambda n: ask(n, MODELS[n]), scorers=[said])
    """)
    incomplete = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    answers = {
        "m": completion("", finish="length"),
        "claude-haiku-4-5": Answer({"content": [], "stop_reason": "max_tokens", "usage": USAGE}),
        "gpt-5.5-pro": Answer({"output": [], "usage": USAGE, **incomplete}),
        "whole": "fine",
    }
    provider.answer = lambda seen: answers[seen.body["model"]]
    assert "qa: 3 replies were cut off at the model's token limit" in project.cli("run", code=1).out
    again = project.run()
    assert (again["cut_off_reply_count"], again["cache_hits"]) == (3, 4)


def test_a_stream_that_drops_keeps_the_tokens_that_it_had_reported(project, provider, write_eval):
    write_eval("""
        async def task(n):
            return [piece async for piece in llm.acall_stream("claude-haiku-4-5", user(n))]
        evaluate(name="qa", cases=numbered(1), task=task)
    """)
    start = {"type": "message_start", "message": {"model": "claude-haiku-4-5", "content": [], "usage": USAGE}}
    block = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    text = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "One"}}
    provider.script(Answer(events=[start], drops=True), Answer(events=[start, block, text], drops=True))
    run = project.run()
    assert (run["counts"]["error"], run["input_tokens"], run["cost_is_complete"]) == (1, 140, False)
    assert run["cut_off_reply_count"] is None
