"""The model-based system: one prompt for each job, with the reply held to a JSON schema."""

import json
from pathlib import Path

from evalstand import llm, trace

PROMPTS = Path(__file__).with_name("prompts")


async def route(ticket, model):
    teams = {"enum": ["billing", "shipping", "account", "technical"]}
    return (await ask(model, "route", ticket, team=teams))["team"]


async def extract(ticket, model):
    with trace("extract", input=ticket) as node:
        order, tone = {"type": ["string", "null"], "maxLength": 12}, {"enum": ["plain", "angry", "terse"]}
        with trace("read the ticket"):
            fields = await ask(model, "extract", ticket, order=order, tone=tone)
        with trace("check the order", input=fields["order"]) as check:
            # An order number that the ticket does not hold was made up.
            fields["order"] = check.output = fields["order"] if fields["order"] and fields["order"] in ticket else None
        node.output = fields
    return fields


async def ask(model, prompt, ticket, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    reply = await llm.acall(
        model,
        messages(prompt, ticket),
        response_format={"type": "json_schema", "json_schema": {"name": prompt, "schema": schema}},
        temperature=0,
        max_tokens=60,
    )
    return json.loads(reply.text)


def messages(prompt, ticket):
    """A prompt's file holds its instructions, and after an empty line any examples, each as `ticket => answer`."""
    instructions, _, examples = (PROMPTS / f"{prompt}.txt").read_text().partition("\n\n")
    chat = [{"role": "system", "content": instructions}]
    for example in examples.splitlines():
        asked, answered = example.split(" => ")
        chat += [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]
    return [*chat, {"role": "user", "content": ticket}]
