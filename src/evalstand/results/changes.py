"""What differs in the conditions of two sides of a comparison: the model, the params, the commit and the sources."""

from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from evalstand.base.patches import patch_between
from evalstand.base.sources import Source
from evalstand.record.schema import Header
from evalstand.record.source_texts import SourceTexts
from evalstand.record.stored import StoredRun
from evalstand.results.documents import ChangedConditions, ChangedSource
from evalstand.results.history import RunPair, series_in, with_predecessors
from evalstand.results.json_data import jsonable


def changed_conditions(a: Header, b: Header, evals: Sequence[RunPair]) -> ChangedConditions:
    """Return what differs between two sides, given the newest header of each, and each Eval that they share."""

    def difference(in_a: Any, in_b: Any) -> list[Any] | None:
        return None if in_a == in_b else [in_a, in_b]

    params_a, params_b = jsonable(a.params), jsonable(b.params)
    params = {}
    for name in params_a | params_b:
        if values := difference(params_a.get(name), params_b.get(name)):
            params[name] = values
    edited, sources = set(), {}
    for pair in evals:
        for in_a, in_b in _differing_sources(pair):
            if in_a == in_b:
                edited.add(str(in_a))
            if in_a.kind == "file" or (in_a.kind == "params" and not params):  # or else the params show it
                sources[in_a.name, in_b.name] = _changed_source(pair, in_a, in_b)
    return {
        "model": difference(a.model, b.model),
        "git_sha": difference(a.git_sha, b.git_sha),
        "params": params,
        "files": sorted(edited),
        "sources": [sources[names] for names in sorted(sources)],
        "config": any(pair.earlier.config != pair.later.config for pair in evals),
    }


def _differing_sources(pair: RunPair) -> Iterator[tuple[Source, Source]]:
    """Yield each source that both sides used and that differs, and each file that B used in place of one of A's.

    That is the only file of its folder and suffix that A alone used, with the only one that B alone did, as when each
    Experiment has its own prompt. What else only one side used may have been read for another Eval.
    """
    in_a, in_b = pair.earlier.used, pair.later.used
    yield from ((source, source) for source in in_a.keys() & in_b.keys() if in_a[source] != in_b[source])
    only_a, only_b = _by_place(in_a.keys() - in_b.keys()), _by_place(in_b.keys() - in_a.keys())
    for place in only_a.keys() & only_b.keys():
        if len(only_a[place]) == len(only_b[place]) == 1:
            yield only_a[place][0], only_b[place][0]


def _by_place(sources: Iterable[Source]) -> dict[str, list[Source]]:
    found: dict[str, list[Source]] = {}
    for source in sources:
        path = PurePosixPath(source.name)
        found.setdefault(f"{source.kind} {path.parent}/*{path.suffix}", []).append(source)
    return found


def _changed_source(pair: RunPair, in_a: Source, in_b: Source) -> ChangedSource:
    """Name the version on each side. Where a file was edited during a Run, that is one which the other side lacks."""
    of_a, of_b = pair.earlier.used[in_a], pair.later.used[in_b]
    return {"a": in_a.name, "b": in_b.name, "a_digest": min(of_a - of_b or of_a), "b_digest": min(of_b - of_a or of_b)}


def with_diffs(changed: ChangedConditions, texts: SourceTexts) -> ChangedConditions:
    """Add the diff of each changed source whose two texts are kept."""
    sources = []
    for source in changed.get("sources", ()):  # a site that an earlier release built has none
        before, after = texts.text(source["a_digest"]), texts.text(source["b_digest"])
        if before is not None and after is not None:
            source = source.copy()
            source["diff"] = patch_between(before, after)
        sources.append(source)
    return {**changed, "sources": sources}


class RunChange(NamedTuple):
    """How a Run's conditions differ from those of its previous Run."""

    previous: Header
    changed: ChangedConditions


def changes_since_previous(newest_first: Iterable[StoredRun], wanted: Container[str]) -> dict[str, RunChange]:
    """Return the change of each wanted Run that has a previous Run, by id. If its Evals have several, the newest."""
    pairs_by_run: dict[str, list[RunPair]] = {}
    for series in series_in(newest_first).values():
        for pair in with_predecessors(series):
            if pair.later.run.id in wanted:
                pairs_by_run.setdefault(pair.later.run.id, []).append(pair)
    changes = {}
    for run_id, pairs in pairs_by_run.items():
        previous = max((pair.earlier.run.header for pair in pairs), key=lambda header: header.started_at)
        shared = [pair for pair in pairs if pair.earlier.run.id == previous.id]
        changes[run_id] = RunChange(previous, changed_conditions(previous, pairs[0].later.run.header, shared))
    return changes
