"""Find out what differs in the cases that two Samples have under one id, and that therefore do not pair."""

from collections.abc import Iterator, Sequence

from evalstand.record.payloads import CasePayload
from evalstand.record.values import Packer
from evalstand.results.sample import EvalSample

_MOST_READ = 100  # cases. An edit to more than these is nearly always one edit to all


def edited_fields(a: EvalSample, b: EvalSample, case_ids: Sequence[str]) -> list[str]:
    """Return the fields that differ in some cases: `input`, `expected`, `metadata.KEY` or `files`."""
    wanted = set(case_ids[:_MOST_READ])
    in_a, in_b = _stored_cases(a, wanted), _stored_cases(b, wanted)
    packer = Packer()
    return sorted({name for key in in_a.keys() & in_b.keys() for name in _differing(packer, in_a[key], in_b[key])})


def _stored_cases(sample: EvalSample, case_ids: set[str]) -> dict[str, CasePayload]:
    facts, reader = sample.facts, sample.reader
    rows = [row for row, case in enumerate(facts.case) if facts.case_ids[case] in case_ids]
    stored = (reader.slots.attachments(slot.attempt, ("case",)).payloads.get("case") for slot in sample.slots(rows))
    return {case["id"]: case for case in stored if case}


def _differing(packer: Packer, a: CasePayload, b: CasePayload) -> Iterator[str]:
    """Yield the names of the fields that differ. Hashes are compared, since 1 and 1.0 are equal and do not pair."""
    for name in ("input", "expected", "files"):
        if packer.hash(a.get(name)) != packer.hash(b.get(name)):
            yield name
    in_a, in_b = a["metadata"], b["metadata"]
    for key in in_a.keys() | in_b.keys():
        if key not in in_a or key not in in_b or packer.hash(in_a[key]) != packer.hash(in_b[key]):
            yield f"metadata.{key}"
