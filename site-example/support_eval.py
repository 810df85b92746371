"""Does each support ticket reach the right team, and are its details read correctly?"""

import assistant
import rules

from evalstand import dataset, evaluate
from evalstand.scorers import exact, json_fields


def route(ticket, ctx):
    return assistant.route(ticket, ctx.model) if ctx.model else rules.route(ticket)


def extract(ticket, ctx):
    return assistant.extract(ticket, ctx.model) if ctx.model else rules.extract(ticket)


def details(row):
    return {"order": row["order"] or None, "tone": row["tone"]}


evaluate(
    name="routing",
    description="Send each support ticket to billing, shipping, account or technical. The prices are assumptions.",
    cases=dataset("tickets.csv", input="text", expected="team"),
    task=route,
    scorers=[exact],
    metrics=["macro_f1"],
    columns={"tone": lambda result: result.metadata["tone"]},
)

evaluate(
    name="extraction",
    description="Read the order number and the tone of a ticket into JSON. The prices are assumptions.",
    cases=dataset("tickets.csv", input="text", expected=details, limit=20),
    task=extract,
    scorers=[json_fields(require_all=True)],
)
