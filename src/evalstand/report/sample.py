"""The current Sample: which recorded slots still describe the project."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from evalstand.base.sources import Source, is_from_path
from evalstand.record.schema import EvalHeader, Header
from evalstand.record.stored import Sources


@dataclass(frozen=True)
class Part:
    """One Eval of one Run, with the sources that it was seen to use."""

    run: Header
    index: int
    used: Mapping[Source, set[str]]
    is_known: bool  # False when the record of its sources is damaged

    @property
    def eval(self) -> EvalHeader:
        return self.run.evals[self.index]


@dataclass(frozen=True)
class Selection:
    """What stands for one Eval under one Experiment."""

    basis: Part  # the Run whose list of cases is the denominator
    matching: list[Part]  # the Runs with the same identity, newest first
    stale_because: list[str]


def parts_of(run: Header, sources: Sources) -> list[Part]:
    return [Part(run, index, used, bool(used) and not sources.damage) for index, used in enumerate(sources.by_eval)]


def select(parts: list[Part], today: Callable[[Source], str] | None) -> list[Selection]:
    """Choose among all published Runs, newest first. Without `today`, the project is taken as it was last recorded."""
    batches = list({part.run.batch_id: part.run for part in parts if part.run.kind != "import"}.values())
    groups: dict[tuple[str, str], list[Part]] = {}
    for part in parts:
        groups.setdefault((part.run.name, part.eval.name), []).append(part)
    selections = []
    for group in groups.values():
        imported = next((part for part in group if part.run.kind == "import"), None)
        own = [part for part in group if part.run.kind != "import"]
        if imported is not group[0] and (config := _declared_config(own[0], batches)):
            selections.append(_declared_selection(own, config, today))
        elif imported:
            # Nothing declares it and its sources are not known, so it is never stale and shares slots with no other.
            selections.append(Selection(imported, [imported], []))
    return selections


def _declared_selection(group: list[Part], config: tuple[str, str], today: Callable[[Source], str] | None) -> Selection:
    configured = [part for part in group if (part.run.config, part.eval.config) == config]
    current = (part for part in configured if part.is_known and not _changed(part, today))
    if basis := next(current, None):
        stale_because = []
    else:
        basis = (configured or group)[0]
        stale_because = _reasons(basis, today, config)
    matching = [part for part in group if part is basis or _agree(part, basis, None if stale_because else today)]
    return Selection(basis, matching, stale_because)


def _declared_config(newest: Part, batches: list[Header]) -> tuple[str, str] | None:
    """The Experiment's and the Eval's config as last declared, or None if a later Batch found the pair gone."""
    experiment_config = None
    for batch in batches:
        experiment = batch.declared.get(newest.run.name)
        if experiment is not None:
            experiment_config = experiment_config or experiment["config"]
            if newest.eval.name in experiment["evals"]:
                return experiment_config, experiment["evals"][newest.eval.name]
        elif newest.run.file in newest.run.experiment_files and newest.run.file in batch.experiment_files:
            return None
        if any(place == "." or PurePosixPath(newest.eval.file).is_relative_to(place) for place in batch.searched):
            return None
    return None


def _changed(part: Part, today: Callable[[Source], str] | None, *, cases_too: bool = True) -> list[Source]:
    if today is None:
        return []
    compared = ((source, seen) for source, seen in part.used.items() if cases_too or source.kind != "cases")
    return [source for source, seen in compared if _differs(source, seen, today)]


def _differs(source: Source, seen: set[str], today: Callable[[Source], str]) -> bool:
    """A report may be built in another environment, so a package counts only if installed from a path in both."""
    if source.kind == "package" and not (any(map(is_from_path, seen)) and is_from_path(today(source))):
        return False
    return seen != {today(source)}


def _reasons(basis: Part, today: Callable[[Source], str] | None, config: tuple[str, str]) -> list[str]:
    reasons = {str(source) for source in _changed(basis, today)}
    if basis.run.config != config[0]:
        reasons.add(basis.run.file)
    if basis.eval.config != config[1]:
        reasons.add(basis.eval.file)
    return sorted(reasons) or [f"{basis.run.id} (its record of sources is damaged)"]


def _agree(part: Part, basis: Part, today: Callable[[Source], str] | None) -> bool:
    """Whether two Runs had the same config and sources, so that their slots can stand side by side."""
    if (part.run.config, part.eval.config) != (basis.run.config, basis.eval.config):
        return False
    shared = [source for source in part.used if source.kind != "cases" and source in basis.used]
    same = all(part.used[source] == basis.used[source] and len(part.used[source]) == 1 for source in shared)
    return same and part.is_known and basis.is_known and not _changed(part, today, cases_too=False)
