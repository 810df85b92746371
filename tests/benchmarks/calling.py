"""calling.py [PROMPTFOO]: 1,000 model calls at concurrency 64, and then the same, all cached.

They are measured against a bare loop over the openai SDK, and against promptfoo if its program is named.
"""

import json
import runpy
import socket
import subprocess
import sys
import time
from urllib.request import urlopen

from measuring import RUN, forget, in_turn, measure, report, workload

CALLS = 1000
PROMPTFOO_FLAGS = ["eval", "-c", "promptfoo.json", "-j", "64", "--no-table", "--no-progress-bar"]
PROMPTFOO_VARIABLES = {
    "PROMPTFOO_CONFIG_DIR": ".evalstand/promptfoo",  # its results and its cache, which `forget` removes with ours
    "PROMPTFOO_DISABLE_TELEMETRY": 1,
    "PROMPTFOO_DISABLE_UPDATE": 1,
    "PROMPTFOO_FAILED_TEST_EXIT_CODE": 1,
}


def write_for_promptfoo(folder):
    """The workload's cases, with the same model and the same test of equality."""
    cases = runpy.run_path(str(folder / "workload.py"))["cases"]
    cases.__globals__["N"] = CALLS
    tests = [{"vars": {"q": q}, "assert": [{"type": "equals", "value": expected}]} for _, q, expected in cases()]
    config = {"prompts": ["{{q}}"], "providers": ["openai:chat:gpt-4o-mini"], "tests": tests}
    (folder / "promptfoo.json").write_text(json.dumps(config))


def compare(folder, root):
    variables = {"N": CALLS, "MODE": "model", "OPENAI_BASE_URL": f"{root}/v1", "OPENAI_API_KEY": "benchmark"}

    def counted(command, requests, **more):
        urlopen(f"{root}/reset").read()
        cost = measure(command, folder, **variables, **more)
        served = json.load(urlopen(f"{root}/stats"))["served"]
        assert served == requests, f"{served} requests instead of {requests}"
        return cost

    def fresh(command, **more):
        forget(folder)
        return counted(command, CALLS, **more)

    contenders = [
        lambda: fresh([sys.executable, "floor.py"], CLIENT="openai"),
        lambda: fresh(RUN),
        lambda: counted(RUN, 0),
    ]
    if sys.argv[1:]:
        write_for_promptfoo(folder)
        contenders.append(lambda: fresh([sys.argv[1], *PROMPTFOO_FLAGS], **PROMPTFOO_VARIABLES))
    floor, first, again, *peers = in_turn(*contenders)
    report("1,000 calls, CPU, against the SDK alone", first.cpu, floor.cpu, 0.75)
    for promptfoo in peers:
        report("1,000 calls, CPU, against promptfoo", first.cpu, promptfoo.cpu, 1 / 6)
    report("the same again, with no request, against the first", again.cpu, first.cpu, 1 / 3)


if __name__ == "__main__":
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with workload() as project:
        server = subprocess.Popen([sys.executable, "mock_openai.py", str(port), "0.05"], cwd=project)
        try:
            time.sleep(1)
            compare(project, f"http://127.0.0.1:{port}")
        finally:
            server.kill()
