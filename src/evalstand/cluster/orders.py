"""The Order, from which a worker's process sets up the client's project and makes the client's plans again."""

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from evalstand.base.errors import UsageError
from evalstand.base.git import work_tree
from evalstand.base.project import Project
from evalstand.cluster.files import files_to_send
from evalstand.llm.providers import PROVIDERS
from evalstand.record.values import hash_at
from evalstand.runner.batch import require_ready
from evalstand.runner.load import Declarations
from evalstand.runner.plan import EvalPlan, LoadedCases, RunPlan
from evalstand.runner.request import BatchRequest
from evalstand.runner.user_code import is_user_path
from evalstand.runner.workspace import Workspace


@dataclass(frozen=True)
class _SentFile:
    """A file, or with no content a folder."""

    name: str
    mode: int = 0
    content: bytes | None = None


@dataclass(frozen=True)
class _EvalOrder:
    """One Eval's part in a Run, with the cases as the client has them."""

    name: str
    file: str
    repeat: int
    slots: list[int]
    case_ids: list[str]
    case_hashes: bytes


@dataclass(frozen=True)
class _RunOrder:
    """One Run, with the settings that the client has worked out."""

    experiment: str
    concurrency: int
    timeout: float | None
    evals: list[_EvalOrder]


@dataclass(frozen=True)
class Order:
    """All that a process needs before its first chunk. Paths are from the project's root."""

    root: str  # from the process's own folder; absolute when it shares the client's machine
    files: list[_SentFile]
    variables: dict[str, str | None]  # None unsets the worker's own
    current_folder: str
    import_path: list[str]
    declaring_files: list[str]  # the eval and experiment files
    request: BatchRequest
    runs: list[_RunOrder]


# On the client.


def order_for(workspace: Workspace, plans: list[RunPlan]) -> Order:
    """Return a Batch's Order. Local workers use the project where it is, so theirs holds no files."""
    policy, root, relative = workspace.policy, workspace.project.root, workspace.project.relative
    variables = _variables_to_send(workspace, plans)
    import_path = [Path(entry).absolute() for entry in sys.path if entry and is_user_path(entry + os.sep)]
    files = []
    if not isinstance(workspace.request.cluster, int):
        tree = work_tree(root)
        import_path = [entry for entry in import_path if entry.is_relative_to(tree or root)]
        paths = {*files_to_send(workspace, plans), Path.cwd()}
        if policy.cassette and policy.cassette.is_file():
            paths.add(policy.cassette)
        for path in paths:
            content = path.read_bytes() if path.is_file() else None
            files.append(_SentFile(relative(path), path.stat().st_mode & 0o777, content))
        if tree:
            files.append(_SentFile(relative(tree / ".git")))  # empty: it marks how far reads are observed
        root = root.relative_to(os.path.commonpath([(tree or root).parent, *paths]))
    cassette = Path(relative(policy.cassette)) if policy.cassette else None
    return Order(
        root=str(root),
        files=files,
        variables=variables,
        current_folder=relative(Path.cwd()),
        import_path=[relative(entry) for entry in dict.fromkeys(import_path)],
        declaring_files=[relative(file) for file in workspace.files],
        request=replace(workspace.request, cassette=cassette, offline=policy.offline, echo=False),
        runs=[_run_order(workspace, plan) for plan in plans],
    )


def _run_order(workspace: Workspace, plan: RunPlan) -> _RunOrder:
    evals = [
        _EvalOrder(
            name=each.declared.name,
            file=workspace.project.relative(each.file),
            repeat=each.repeat,
            slots=each.slots,
            case_ids=[case.id for case in each.cases.items],
            case_hashes=each.cases.hashes,
        )
        for each in plan.evals
    ]
    return _RunOrder(plan.experiment.name, plan.concurrency, plan.timeout, evals)


def _variables_to_send(workspace: Workspace, plans: list[RunPlan]) -> dict[str, str | None]:
    named = set(workspace.request.cluster_env)
    if unset := min(named - os.environ.keys(), default=None):
        if "=" in unset:
            raise UsageError(f"--cluster-env takes a name and no value. Set {unset.partition('=')[0]}, and name it.")
        raise UsageError(f"--cluster-env {unset}: that variable is not set. Set it here, or in the project's .env.")
    # The Record says that results were made with the client's values of these.
    named |= {name for plan in plans for name in plan.experiment.env}
    named |= {name for plan in plans for each in plan.evals for name in each.declared.env}
    # A key without its address would be sent to another server than the one that it is for.
    for provider in PROVIDERS.values():
        if not named.isdisjoint(provider.key_variables):
            named.update(provider.url_variables)
    return {name: os.environ.get(name) for name in named}


# In a worker's process.


def workspace_for(order: Order, folder: Path) -> Workspace:
    """Write the Order's files under a folder, take on its environment, and return the Workspace there."""
    root = folder / order.root
    while order.files:
        sent = order.files.pop()  # so that its memory is freed
        path = _under(root, sent.name)
        if sent.content is None:
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(sent.content)
            path.chmod(sent.mode)
    for name, value in order.variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    os.chdir(_under(root, order.current_folder))
    sys.path[:0] = [str(_under(root, entry)) for entry in order.import_path]
    request = replace(order.request, cassette=order.request.cassette and _under(root, order.request.cassette))
    workspace = Workspace(Project(root, root / ".evalstand" / "record"), request, Declarations())
    workspace.files = [_under(root, name) for name in order.declaring_files]
    return workspace


def plans_for(workspace: Workspace, order: Order) -> list[RunPlan]:
    """Load the user's files, and return the client's plans. They have no budget, which is the client's to keep."""
    plans = []
    for run in order.runs:
        experiment, declared = workspace.evals_of(run.experiment) or (None, {})
        if experiment is None or any(each.name not in declared for each in run.evals):
            raise UsageError(
                f"The files do not declare Experiment {run.experiment!r} and its Evals there as they do on the client. "
                "If that depends on a variable, send it with --cluster-env."
            )
        evals = [
            EvalPlan(
                declared=declared[each.name],
                file=_under(workspace.project.root, each.file),
                cases=_in_clients_order(workspace.cases_of(declared[each.name]), each),
                slots=each.slots,
                repeat=each.repeat,
                threshold=None,
            )
            for each in run.evals
        ]
        plan = RunPlan(experiment, workspace.file_of(experiment), evals, run.concurrency, run.timeout, budget=None)
        require_ready(workspace, plan)
        plans.append(plan)
    return plans


def _in_clients_order(cases: LoadedCases, order: _EvalOrder) -> LoadedCases:
    """Match the cases to the client's. An Attempt is recorded under the client's hash, so they must be equal."""
    positions = {case.id: position for position, case in enumerate(cases.items)}
    for theirs, case_id in enumerate(order.case_ids):
        ours = positions.get(case_id)
        if ours is None or hash_at(cases.hashes, ours) != hash_at(order.case_hashes, theirs):
            raise UsageError(
                f"Case {case_id!r} of Eval {order.name!r} is {'missing' if ours is None else 'different'} there. Each "
                "worker loads the cases itself: seed what is random, and send the variables they depend on with "
                "--cluster-env."
            )
    return replace(cases, items=[cases.items[positions[each]] for each in order.case_ids], hashes=order.case_hashes)


def _under(root: Path, name: str | Path) -> Path:
    return Path(os.path.normpath(root / name))
