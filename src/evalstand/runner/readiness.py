"""Refusing a Batch whose agent or sandbox cannot work, before any case runs."""

import inspect

from evalstand.authoring.conditions import BuiltIn
from evalstand.base.errors import UsageError
from evalstand.runner.plan import RunPlan
from evalstand.runner.user_code import loading_error, place_of
from evalstand.runner.workspace import Workspace


def require_ready(workspace: Workspace, plan: RunPlan, *, executes_here: bool = True) -> None:
    experiment, agent, sandbox = plan.experiment, plan.experiment.agent, plan.experiment.sandbox
    about = f"Experiment {experiment.name!r} ({place_of(experiment.place)})"
    if isinstance(agent, BuiltIn) and (
        lack := agent.lacks(has_model=experiment.model is not None, has_sandbox=sandbox is not None)
    ):
        raise UsageError(f"{about}: {lack}")
    for each in plan.evals:
        if each.cases.files and sandbox is None:
            raise UsageError(
                f"Eval {each.declared.name!r} has files to copy into a sandbox, but {about} has no sandbox. "
                f"Run it under experiment(name=..., evals={each.declared.name!r}, sandbox=sandboxes.local())."
            )
    if executes_here and (prepare := getattr(sandbox, "prepare", None)):
        cases = [each.cases.items[slot // each.repeat] for each in plan.evals for slot in each.slots]
        try:
            if inspect.isawaitable(preparing := prepare(list({id(case): case for case in cases}.values()))):
                workspace.loop.run_until_complete(preparing)
        except Exception as error:
            raise loading_error(f"The sandbox of {about} is not available. ", error, workspace.project) from None
