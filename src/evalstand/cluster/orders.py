"""What a guest is told before it starts: the project, the Runs, and the variables that it may have."""

import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from evalstand.base.errors import UsageError
from evalstand.base.git import work_tree
from evalstand.base.version import __version__
from evalstand.cluster.files import files_to_send
from evalstand.llm.providers import PROVIDERS
from evalstand.runner.plan import RunPlan
from evalstand.runner.user_code import is_user_path
from evalstand.runner.workspace import Workspace


class Order(NamedTuple):
    """Paths are from the project's root. It is the same for every guest, and holds no variable."""

    version: str
    root: str  # from the guest's own folder; absolute when it shares the client's machine
    files: list[tuple[str, int, bytes | None]]  # each one's path, mode and content. A folder has no content
    folder: str  # the current one
    import_path: list[str]
    declaring: list[str]  # the eval and experiment files
    cassette: str | None
    request: dict[str, Any]
    cases: dict[str, tuple[list[str], bytes]]  # the ids and the hashes, by Eval
    runs: list[tuple[str, int, float | None, list[tuple[str, str, int, list[int]]]]]


def order_for(workspace: Workspace, plans: list[RunPlan]) -> Order:
    project, policy, request = workspace.project, workspace.policy, workspace.request
    root, relative = project.root, project.relative
    import_path = [Path(entry).absolute() for entry in sys.path if entry and is_user_path(entry + os.sep)]
    files: list[tuple[str, int, bytes | None]] = []
    if not isinstance(request.cluster, int):
        tree = work_tree(root)
        import_path = [entry for entry in import_path if entry.is_relative_to(tree or root)]
        paths = {*files_to_send(workspace, plans), Path.cwd()}
        paths |= {policy.cassette} if policy.cassette and policy.cassette.is_file() else set()
        files = [(relative(p), p.stat().st_mode & 0o777, p.read_bytes() if p.is_file() else None) for p in paths]
        files += [(relative(tree / ".git"), 0, None)] if tree else []  # empty: it marks how far reads are observed
        root = root.relative_to(os.path.commonpath([(tree or root).parent, *paths]))
    evals = {each.declared.name: each.cases for plan in plans for each in plan.evals}
    return Order(
        __version__,
        str(root),
        files,
        relative(Path.cwd()),
        [relative(entry) for entry in dict.fromkeys(import_path)],
        [relative(file) for file in workspace.files],
        relative(policy.cassette) if policy.cassette else None,
        {"use_cache": request.use_cache, "rerun": request.rerun, "offline": policy.offline},
        {name: ([case.id for case in cases.items], cases.hashes) for name, cases in evals.items()},
        [
            (
                plan.experiment.name,
                plan.concurrency,
                plan.timeout,
                [(each.declared.name, relative(each.file), each.repeat, each.slots) for each in plan.evals],
            )
            for plan in plans
        ],
    )


def variables_for(workspace: Workspace, plans: list[RunPlan]) -> dict[str, str | None]:
    """None unsets the worker's own."""
    named = set(workspace.request.cluster_env)
    for name in sorted(named - os.environ.keys()):
        if "=" in name:
            raise UsageError(f"--cluster-env takes a name and no value. Set {name.partition('=')[0]}, and name it.")
        raise UsageError(f"--cluster-env {name}: that variable is not set. Set it here, or in the project's .env.")
    # The Record says that results were made with the client's values of these.
    named |= {name for plan in plans for name in plan.experiment.env}
    named |= {name for plan in plans for each in plan.evals for name in each.declared.env}
    # A key without its address would be sent to another server than the one that it is for.
    for provider in PROVIDERS.values():
        if not named.isdisjoint(provider.key_variables):
            named.update(provider.url_variables)
    return {name: os.environ.get(name) for name in named}
