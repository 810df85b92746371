"""A script for the loopback provider that answers in whichever API it was asked in, streamed or not."""

from provider import USAGE, Answer, completion, streamed


def in_its_format(seen):
    """`reply N`, for 1,000 tokens in and 500 out. As at OpenAI, a chat stream has its usage only if it is asked to."""
    path, model, text = seen.path.partition("?")[0], seen.body.get("model"), f"reply {seen.number}"
    is_stream = seen.body.get("stream")
    if path.endswith("/embeddings"):
        data = [{"object": "embedding", "index": 0, "embedding": [float(seen.number)]}]
        return Answer({"object": "list", "model": model, "data": data, "usage": {"prompt_tokens": 1000}})
    if path.endswith("/responses"):
        return _response(model, text, is_stream)
    if path.endswith("/messages"):
        return _message(model, text, is_stream)
    if not is_stream:
        return completion(text)
    answer = streamed({"role": "assistant", "content": "reply "}, str(seen.number))
    if not seen.body.get("stream_options", {}).get("include_usage"):
        answer.events = [event for event in answer.events if event == "[DONE]" or event.get("usage") != USAGE]
    return answer


def _response(model, text, is_stream):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": [part]}
    usage = {"input_tokens": 1000, "output_tokens": 500, "total_tokens": 1500}
    body = {"id": "r1", "object": "response", "created_at": 1, "model": model, "status": "completed"}
    body |= {"output": [item], "usage": usage}
    events = [
        {"type": "response.created", "response": body | {"status": "in_progress", "output": [], "usage": None}},
        {"type": "response.output_text.delta", "item_id": "m1", "output_index": 0, "content_index": 0, "delta": text},
        {"type": "response.completed", "response": body},
    ]
    return Answer(events=events) if is_stream else Answer(body)


def _message(model, text, is_stream):
    body = {"id": "m1", "type": "message", "role": "assistant", "model": model, "stop_reason": "end_turn"}
    body |= {"content": [{"type": "text", "text": text}], "usage": {"input_tokens": 1000, "output_tokens": 500}}
    start = body | {"content": [], "stop_reason": None, "usage": {"input_tokens": 1000, "output_tokens": 1}}
    events = [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 500}},
        {"type": "message_stop"},
    ]
    return Answer(events=events) if is_stream else Answer(body)
