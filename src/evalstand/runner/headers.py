"""The header of each Run of a Batch."""

import os
import time

from evalstand.authoring.conditions import described
from evalstand.authoring.evals import Eval
from evalstand.authoring.experiments import Experiment
from evalstand.base.version import __version__
from evalstand.record.schema import EvalHeader, Header
from evalstand.runner.plan import EvalPlan, RunPlan
from evalstand.runner.stage import distinct_names
from evalstand.runner.workspace import Workspace


def headers_for(workspace: Workspace, plans: list[RunPlan]) -> list[Header]:
    relative, found, now = workspace.project.relative, workspace.found, time.time()
    batch_id, ids = _new_id("batch"), [_new_id("run") for _ in plans]
    declared = {
        each.name: {"config": _config(each, workspace), "evals": {e.name: _config(e, workspace) for e in evals}}
        for each, evals in workspace.pairs.items()
    }
    experiment_files = [workspace.source("file", file) for file in found.experiment_files]
    return [
        Header(
            id=run_id,
            batch_id=batch_id,
            siblings=ids,
            name=plan.experiment.name,
            file=relative(plan.file),
            started_at=now,
            kind=plan.kind,
            config=plan.rescored.config if plan.rescored else _config(plan.experiment, workspace),
            evals=[_eval_header(each, workspace, plan.rescored) for each in plan.evals],
            tool_version=__version__,
            searched=[relative(path) for path in found.searched],
            experiment_files={source.name: workspace.observer.today(source) for source in experiment_files},
            declared=declared,
            model=plan.experiment.model,
            params=plan.experiment.params,
            description=plan.experiment.description,
            concurrency=plan.concurrency,
            timeout=plan.timeout,
            budget=plan.budget.limit if plan.budget else None,
            cache_bypassed=not workspace.policy.reads_cache,
            git_sha=workspace.git[0],
            git_dirty=workspace.git[1],
            shard=plan.shard and str(plan.shard),
        )
        for run_id, plan in zip(ids, plans, strict=True)
    ]


def _eval_header(plan: EvalPlan, workspace: Workspace, old: Header | None) -> EvalHeader:
    return EvalHeader(
        name=plan.declared.name,
        file=workspace.project.relative(plan.file),
        cases=len(plan.cases.items),
        repeat=plan.repeat,
        expected=len(plan.slots),
        config={e.name: e.config for e in old.evals}[plan.declared.name] if old else _config(plan.declared, workspace),
        scorers=distinct_names([scorer.name for scorer in plan.declared.scorers]),
        columns=list(plan.declared.columns),
        description=plan.declared.description,
        threshold=plan.threshold,
        metrics=list(plan.declared.metrics),
    )


def _config(declared: Eval | Experiment, workspace: Workspace) -> str:
    """A hash of the conditions that change results. Concurrency, budget, timeout and repeats do not."""
    conditions = [declared.model, declared.params, declared.setup is None] if isinstance(declared, Experiment) else []
    if isinstance(declared, Experiment) and (equipment := [declared.agent, declared.sandbox]) != [None, None]:
        conditions.append(described(equipment))
    variables = {name: os.environ.get(name) for name in declared.env}
    return workspace.packer.hash(declared.version, variables, *conditions).hex()


def _new_id(kind: str) -> str:
    return f"{kind}-{os.urandom(6).hex()}"
