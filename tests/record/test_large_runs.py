"""A Run too large to be held unpacked reads as a small one does."""

from evalstand.record import core, reader
from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader


def every_slot(project):
    with SlotReader(Catalog.read(project.record)) as opened:
        return [slot for run in opened.catalog.sealed.values() for slot in opened.all_slots(run)]


def test_packed_members_and_a_small_cache_change_no_slot(project, monkeypatch):
    project.write_eval('evaluate(name="qa", cases=numbered(6), task=lambda n: n % 4, scorers=[exact], repeat=2)')
    for words in (["-k", "c1"], ["--resume"], ["--rerun", "failed"]):
        project.run(*words)
    usual = every_slot(project)
    assert {slot.member for slot in usual} == {"origin", "carried"} and any(slot.retried for slot in usual)
    monkeypatch.setattr(core, "_MOST_UNPACKED", 1)
    monkeypatch.setattr(reader, "_MOST_SLOTS_KEPT", 1)
    assert every_slot(project) == usual
