"""A Sample that is copied from a whole Run in blocks is the one that the slot-by-slot search gives."""

from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.results import sample
from evalstand.results.facts import FactReader


def test_spot_checks_over_a_whole_run_fill_the_same_slots_either_way(project, monkeypatch):
    project.write_eval('evaluate(name="qa", cases=numbered(60), task=lambda n: n % 7 and n, scorers=[exact], repeat=2)')
    runs = [project.run(*words)["id"] for words in ([], ["-k", "c30", "--repeat", "1"], ["--limit", "2"])]

    def filled():
        with SlotReader(Catalog.read(project.record)) as slots:
            current = sample.named_sample(FactReader(slots), Project(project.root, project.record), "qa")
        facts = current.evals["qa"].facts
        return list(zip(facts.case, facts.repeat, facts.run_id, facts.ordinal, facts.status, strict=True))

    in_blocks = filled()
    monkeypatch.setattr(sample, "_has_just", lambda wanted, table: False)
    assert filled() == in_blocks
    assert (len(in_blocks), {row[2] for row in in_blocks}) == (120, set(runs))
