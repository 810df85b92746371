"""Four Experiments that wait on a model, under --parallel, against one. The model is a loopback server."""

import sys
import tempfile
import time
from pathlib import Path

from measuring import COMMAND, in_turn, measure, report

sys.path.insert(0, str(Path(__file__).parent.parent))
from provider import KEY, Provider

EVAL = """
from evalstand import Case, evaluate, experiment, llm

async def task(number, ctx):
    return (await llm.acall(ctx.model, [{"role": "user", "content": f"{ctx.params['style']} {number}"}])).text

evaluate(name="qa", cases=[Case(id=f"c{number}", input=number) for number in range(80)], task=task)
for style in "abcd":
    experiment(name=style, model="gpt-4o-mini", params={"style": style})
"""


def slow_answer(seen):
    time.sleep(0.5)
    return "fine"


if __name__ == "__main__":
    provider = Provider()
    provider.answer = slow_answer
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pyproject.toml").touch()
        Path(folder, "qa_eval.py").write_text(EVAL)

        def run(*words):
            command = [COMMAND, "run", "-q", "--no-cache", *words]
            return measure(command, folder, codes=(0,), OPENAI_BASE_URL=provider.url, OPENAI_API_KEY=KEY)

        four, one = in_turn(lambda: run("--parallel"), lambda: run("-e", "a"))
    report("Four Experiments of 80 calls of 0.5 s, against one, wall time", four.wall, one.wall, 1.2)
