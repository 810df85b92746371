"""The size of the Record and of a compact site for traces of a growing chat, against the chat written out in full."""

import tempfile
from pathlib import Path

from measuring import COMMAND, measure, report, size_of

from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader

CHAT = """
import os, random
from evalstand import evaluate
from evalstand.tracing import record_call

def task(n):
    words = random.Random(n)
    messages = []
    for step in range(50):
        messages.append({"role": "user", "content": words.randbytes(125).hex()})
        answer = words.randbytes(125).hex()
        record_call(name="call", input=messages, output=answer)
        messages.append({"role": "assistant", "content": answer})
    return n

evaluate(name="chat", cases=[{"input": n} for n in range(int(os.environ["N"]))], task=task, scorers=[lambda _: True])
"""


def written_out(record):
    """The bytes that the Attachments would take with every repeated message stored again."""
    with SlotReader(Catalog.read(record)) as reader:
        [run] = reader.catalog.published
        return sum(reader.attachments(slot.attempt).size for slot in reader.all_slots(run))


def growing_chat(folder, cases):
    def step(*words):
        cost = measure([COMMAND, *words], folder, codes=(0,), N=cases)
        print(f"  {' '.join(words)}: {cost.cpu:.1f} s of CPU, {cost.megabytes:.0f} MB at the peak")

    print(f"{cases} cases of 50 steps")
    (folder / "pyproject.toml").touch()
    (folder / "chat_eval.py").write_text(CHAT)
    record, site = folder / ".evalstand/record", folder / ".evalstand/site"
    step("run", "-q")
    whole = written_out(record) / 1e6
    report("  the Record, against the chat written out", size_of(record) / 1e6, whole, 0.1, "MB")
    step("build", "--compact")
    first = size_of(site) / 1e6
    report("  the site, against that chat as JSON and again as scripts", first, 2 * whole, 0.1, "MB")
    step("run", "-q", "--resume")
    step("build", "--compact")
    report("  the site after a --resume, against before it", size_of(site) / 1e6, first, 1.05, "MB")


if __name__ == "__main__":
    for count in (50, 500):
        with tempfile.TemporaryDirectory() as scratch:
            growing_chat(Path(scratch), count)
