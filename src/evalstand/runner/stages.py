"""Sort a Batch's Runs into stages, which execute one after another. The Runs of one stage may share the process.

Two things belong to the whole process, and so keep Runs apart: whatever a `setup` changes, and `sys.modules`, which
holds only one of two folders' modules of the same name. A Run also waits for any whose outputs it is compared with.
"""

from collections.abc import Iterator
from itertools import combinations, product
from pathlib import Path

from evalstand.base.classes import quick_dataclass
from evalstand.base.files import shown
from evalstand.runner.plan import RunPlan

_NEVER_IMPORTED_BY_NAME = {"__init__", "conftest"}


@quick_dataclass(frozen=True)
class Stages:
    """Groups of Runs, by their positions in the Batch."""

    groups: list[list[int]]
    reasons: list[str]  # why there is more than one group


def stages_of(plans: list[RunPlan]) -> Stages:
    """Put each Run into the first group in which it can collide with no other. Its rivals come before it in `plans`."""
    folders = [{eval_plan.file.parent for eval_plan in plan.evals} for plan in plans]
    clashes = dict(_module_clashes(set().union(*folders)))
    groups: list[list[int]] = []
    reasons: dict[str, None] = {}  # an ordered set

    def fit_together(first: int, second: int) -> bool:
        if plans[first].experiment.setup or plans[second].experiment.setup:
            return False
        for pair in map(frozenset, product(sorted(folders[first]), sorted(folders[second]))):
            if pair in clashes:
                reasons[clashes[pair]] = None
                return False
        return True

    for position in range(len(plans)):
        name = plans[position].experiment.name
        rivals = {rival for each in plans[position].evals for rival in each.rivals_of(name)}
        first = 0
        for number, earlier in enumerate(groups):
            for rival in sorted(rivals.intersection(plans[other].experiment.name for other in earlier)):
                first = number + 1
                reasons[f"{rival} runs before those that are compared with it."] = None
        group = next((each for each in groups[first:] if all(fit_together(other, position) for other in each)), None)
        if group is None:
            groups.append([position])
        else:
            group.append(position)

    with_setup = [plan.experiment.name for plan in plans if plan.experiment.setup]
    if with_setup and len(plans) > 1:
        verb = "runs" if len(with_setup) == 1 else "each run"
        reasons[f"{', '.join(with_setup)} {verb} alone, since a setup may change what other tasks see."] = None
    return Stages(groups, list(reasons))


def _module_clashes(folders: set[Path]) -> Iterator[tuple[frozenset[Path], str]]:
    """Yield each pair of folders that have a module of the same name, with that in words."""
    if len(folders) < 2:
        return
    modules = {folder: _module_names(folder) for folder in folders}
    for first, second in combinations(sorted(folders), 2):
        if shared := modules[first] & modules[second]:
            yield (
                frozenset((first, second)),
                f"Experiments with Evals in {shown(first)}/ and in {shown(second)}/ run one after another, since both "
                f"folders have a module named {min(shared)}.",
            )


def _module_names(folder: Path) -> set[str]:
    names = {file.stem for file in folder.glob("*.py")} | {file.parent.name for file in folder.glob("*/__init__.py")}
    return names - _NEVER_IMPORTED_BY_NAME
