"""The systems under test. A threshold is a floor against regressions, below today's scores."""

from clerk import clerk

from evalstand import experiment

TICKETS = ["routing", "extraction"]

experiment(name="rules", evals=TICKETS, description="Keywords and patterns, with no model.", threshold=0.6)

for size in ["135m", "360m"]:
    experiment(
        name=f"smollm2-{size}",
        evals=TICKETS,
        description=f"SmolLM2-{size.upper()}-Instruct, run locally, at an assumed price.",
        model=f"llamacpp/smollm2-{size}",
        concurrency=4,
        threshold=0.2,
    )

experiment(name="templates", evals="replies", description="One stock reply for each team.", threshold=0.2)
experiment(name="clerk", evals="refunds", description="A rule-based agent with two tools.", agent=clerk, threshold=0.8)
