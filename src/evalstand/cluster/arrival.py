"""A guest's start: laying out the project that an Order describes, and making the client's plans again from it."""

import os
import sys
from pathlib import Path

from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.base.version import __version__
from evalstand.cluster.orders import Order
from evalstand.record.values import HASH_SIZE
from evalstand.runner.batch import require_ready
from evalstand.runner.load import Declarations
from evalstand.runner.plan import EvalPlan, LoadedCases, RunPlan
from evalstand.runner.request import BatchRequest
from evalstand.runner.workspace import Workspace


def workspace_for(fields: list[object], variables: dict[str, str | None], folder: Path) -> tuple[Workspace, Order]:
    if fields[0] != __version__:
        raise UsageError(f"It has evalstand {__version__}, and the client has {fields[0]}. Install the same on both.")
    order = Order._make(fields)
    root = folder / order.root

    def here(name: str) -> Path:
        return Path(os.path.normpath(root / name))

    for name, mode, content in order.files:
        path = here(name)
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if content is not None:
            path.write_bytes(content)
            path.chmod(mode)
    order.files.clear()
    for name, value in variables.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    os.chdir(here(order.folder))
    sys.path[:0] = [str(here(entry)) for entry in order.import_path]
    request = BatchRequest(cassette=here(order.cassette) if order.cassette else None, **order.request)
    workspace = Workspace(Project(root, root / ".evalstand" / "record"), request, Declarations())
    workspace.files = [here(name) for name in order.declaring]
    return workspace, order


def plans_for(workspace: Workspace, order: Order) -> list[RunPlan]:
    plans = []
    for name, concurrency, timeout, evals in order.runs:
        found = workspace.evals_of(name)
        if found is None or any(each[0] not in found[1] for each in evals):
            raise UsageError(
                f"The files do not declare Experiment {name!r} and its Evals there as they do on the client. "
                "If that depends on a variable, send it with --cluster-env."
            )
        experiment, declared = found
        parts = []
        for eval_name, file, repeat, slots in evals:
            cases = _as_the_clients(eval_name, workspace.cases_of(declared[eval_name]), *order.cases[eval_name])
            path = Path(os.path.normpath(workspace.project.root / file))
            parts.append(EvalPlan(declared[eval_name], path, cases, slots, repeat, None))
        file_of_experiment = workspace.file_of(experiment)
        plans.append(RunPlan(experiment, file_of_experiment, parts, concurrency, timeout, None))
        require_ready(workspace, plans[-1])
    return plans


def _as_the_clients(name: str, cases: LoadedCases, ids: list[str], hashes: bytes) -> LoadedCases:
    """In the client's order. An Attempt is recorded under the client's hash of its case, so they must be equal."""
    positions = {case.id: position for position, case in enumerate(cases.items)}
    for theirs, case_id in enumerate(ids):
        ours = positions.get(case_id)
        if ours is None or _hash_at(cases.hashes, ours) != _hash_at(hashes, theirs):
            raise UsageError(
                f"Case {case_id!r} of Eval {name!r} is {'missing' if ours is None else 'different'} there. Each worker "
                "loads the cases itself: seed what is random, and send the variables they depend on with --cluster-env."
            )
    return LoadedCases([cases.items[positions[case_id]] for case_id in ids], hashes, cases.files)


def _hash_at(hashes: bytes, position: int) -> bytes:
    return hashes[position * HASH_SIZE : (position + 1) * HASH_SIZE]
