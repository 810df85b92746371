"""Does a stock reply fit the ticket? A model judges that, and the labels in labels/ check the judge."""

import rules

from evalstand import dataset, evaluate
from evalstand.scorers import judge

REPLIES = {
    "billing": "We will check your payment and put it right.",
    "shipping": "We will ask the courier about your parcel.",
    "account": "We will send you a link to get back into your account.",
    "technical": "Our developers will look into this bug.",
    "unknown": "Please see our help pages.",
}
VERDICT = {"type": "object", "properties": {"verdict": {"enum": ["yes", "no"]}}, "required": ["verdict"]}

fits = judge(
    name="fits",
    rubric="The input is a customer's ticket, and the output is a shop's reply. Does the reply fit the ticket?",
    choices={"yes": 1, "no": 0},
    threshold=1,
    include_expected=False,
    model="llamacpp/smollm2-360m",
    # A model this small keeps to no format unless it is held to one.
    response_format={"type": "json_schema", "json_schema": {"name": "verdict", "schema": VERDICT}},
    temperature=0,
    max_tokens=20,
)

evaluate(
    name="replies",
    description="Answer a ticket with a stock reply. SmolLM2-360M judges it, and the labels are model-labelled.",
    cases=dataset("tickets.csv", input="text", expected=None, limit=39),
    task=lambda ticket: REPLIES[rules.route(ticket)],
    scorers=[fits],
)
