"""Fuzz one target with atheris: `python tests/fuzz/run.py TARGET -max_total_time=60`. The flags are libFuzzer's.

`frames` takes any bytes as a segment and as a body. `record` gives a Record one frame of a wrong shape and a sound CRC,
and `site` also builds its HTML. `csv`, `tsv`, `json`, `jsonl`, `yaml` and `csv.gz` import any bytes. `xlsx`, `inspect`,
`inspect_archive`, `promptfoo` and `database` import a sound file with a few parts changed. An import must be refused
with a message, or give Runs that pass `check` and can be shown.

atheris saves an input that fails as `crash-*` in the current folder. Once the fault is fixed, add the input to
test_findings.py.
"""

import sys
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import atheris

sys.path[0] = str(Path(__file__).parent.parent)

with atheris.instrument_imports(include=["evalstand"]):
    from fuzz.targets import SEEDS, TARGETS


def main(name, *flags):
    def once(data):
        with TemporaryDirectory() as folder:
            TARGETS[name](data, Path(folder))

    with TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS.get(name) or [Random(n).randbytes(24) for n in range(20)]):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], corpus, "-timeout=20", "-print_final_stats=1", *flags], once)
        atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"Name a target: {', '.join(TARGETS)}.")
    main(*sys.argv[1:])
