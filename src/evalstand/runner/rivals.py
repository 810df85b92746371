"""Supply a Batch's Runs with the outputs of the Experiments that their scorers compare with.

A rival that is in the Batch executes first, and its outputs are kept as they come. Any other's are read from the Record
before anything is paid for.
"""

from collections.abc import Callable, Iterable
from graphlib import CycleError, TopologicalSorter
from shlex import quote

from evalstand.authoring.rivals import RivalOutput, rivals_named
from evalstand.base.errors import UsageError, choices
from evalstand.record.catalog import Catalog
from evalstand.record.payloads import StoredScore
from evalstand.record.reader import SlotReader, payloads_of
from evalstand.record.schema import FinishedAttempt
from evalstand.results.current import MatchingRuns, current_runs
from evalstand.results.rivals import Outputs, add_output, newest_outputs, was_compared_with_another
from evalstand.runner.plan import EvalPlan, Reused, RunPlan
from evalstand.runner.workspace import Workspace, headers_for

_NEEDED = ("output", "error")


class Rivals:
    """The outputs that the Runs of one Batch are compared with."""

    def __init__(self, workspace: Workspace, plans: list[RunPlan], notify: Callable[[str], None]) -> None:
        """Raise UsageError if some Run could not be given its rival's outputs."""
        self._workspace = workspace
        self._notify = notify
        self._outputs: dict[tuple[str, str], Outputs] = {}  # by Experiment and Eval
        by_name = {plan.experiment.name: plan for plan in plans}
        planned = {(name, each.declared.name) for name, plan in by_name.items() for each in plan.evals}
        self.awaited: dict[str, set[str]] = {name: set() for name in by_name}  # the Runs that each must come after
        for name, plan in by_name.items():
            if plan.kind == "accept":  # it calls no scorer
                continue
            for eval_plan in plan.evals:
                for rival in eval_plan.rivals_of(name):
                    key = (rival, eval_plan.declared.name)
                    if key in planned:
                        self.awaited[name].add(rival)
                        self._outputs[key] = {}
                    elif key not in self._outputs:
                        self._outputs[key] = self._recorded(plan, eval_plan, rival)
        try:
            self.plans = [by_name[name] for name in TopologicalSorter(self.awaited).static_order()]  # rivals first
        except CycleError as error:
            raise UsageError(
                f"{' and '.join(sorted(set(error.args[1])))} are each other's rivals in different Evals, so none can "
                "go first. Run those Evals one at a time, with --eval."
            ) from None

    def _recorded(self, plan: RunPlan, eval_plan: EvalPlan, rival: str) -> Outputs:
        """Read a rival's current outputs. Rescoring follows an edit, and old outputs are its point: it takes any."""
        project, name = self._workspace.project, eval_plan.declared.name
        catalog = Catalog.read(project.record)
        runs = next(
            (each for each in current_runs(catalog, project, [rival]).evals if each.basis.eval.name == name), None
        )
        about = f"Eval {name!r} compares outputs with those of {rival!r}"
        remedy = f"Run it too: evalstand run -e {quote(rival)} -e {quote(plan.experiment.name)}"
        if runs is None:
            known = [each.name for each, evals in self._workspace.pairs.items() if eval_plan.declared in evals]
            if rival not in known:
                raise UsageError(f"{about}, but no such Experiment runs it. {choices(rival, known, 'Experiments')}")
            raise UsageError(f"{about}, which has no results yet. {remedy}")
        if changed := ", ".join(self._why_stale(plan, runs)):
            if plan.kind != "rescore":
                raise UsageError(f"{about}, which are stale: {changed} changed. {remedy}")
            self._notify(f"{about} as they were last recorded, although {changed} changed.")
        with SlotReader(catalog) as reader:
            case_ids = [case.id for case in eval_plan.cases.items]
            return newest_outputs(reader, runs.matching, case_ids, eval_plan.cases.hashes)

    def _why_stale(self, plan: RunPlan, runs: MatchingRuns) -> list[str]:
        """Return what has changed since a rival ran. The Record alone cannot show a config that was edited since."""
        [header] = headers_for(self._workspace, [plan])
        declared, basis = header.declared.get(runs.experiment), runs.basis
        if runs.stale_because or declared is None or basis.run.header.imported_from:
            return runs.stale_because
        return [] if basis.config == (declared["config"], declared["evals"].get(basis.eval.name)) else ["its settings"]

    def add_executed(self, plan: RunPlan, attempt: FinishedAttempt) -> None:
        """Keep the output of an Attempt of this Batch, if another Run will need it."""
        position = plan.layout.locate(attempt.slot)
        outputs = self._outputs.get((plan.experiment.name, plan.evals[position.eval_index].declared.name))
        if outputs is not None:
            add_output(outputs, position.case_position, position.repeat, payloads_of(attempt, _NEEDED))

    def add_carried(self, reader: SlotReader, experiment: str, plan: EvalPlan, reused: Reused) -> None:
        """Do the same for the Attempts that a Run carries."""
        outputs = self._outputs.get((experiment, plan.declared.name))
        if outputs is not None:
            find = reader.follow(reused.origins.values())
            for slot, reference in reused.origins.items():
                add_output(outputs, *divmod(slot, plan.repeat), reader.attachments(find(reference), _NEEDED).payloads)

    def refusal(self, experiment: str, plan: EvalPlan, slot: int, scores: Iterable[StoredScore]) -> str | None:
        """Return why stored scores cannot be carried. The rival's own carried Attempts must have been added."""
        for rival in plan.rivals_of(experiment):
            outputs = self._outputs[rival, plan.declared.name].get(slot // plan.repeat, {})
            if was_compared_with_another(scores, rival, outputs.values()):
                is_to_come = rival in self.awaited[experiment] and not outputs
                return f"{rival} executes it again" if is_to_come else f"the output of {rival} changed"
        return None

    def supply(self, run: RunPlan) -> None:
        """Give each slot of a Run its rivals' outputs. Repeats are paired in turn, and a rival's few are used again."""
        if run.kind == "accept":
            return
        name = run.experiment.name
        for plan in run.evals:
            compared = plan.rivals_of(name)
            for rival in rivals_named(plan.declared.scorers):
                for slot in plan.slots:
                    offered = RivalOutput("itself" if rival == name else "reversed")
                    if rival in compared:
                        offered = _output_for(self._outputs[rival, plan.declared.name], *divmod(slot, plan.repeat))
                    plan.rival_outputs.setdefault(slot, {})[rival] = offered


def _output_for(outputs: Outputs, case: int, repeat: int) -> RivalOutput:
    by_repeat = outputs.get(case)
    if not by_repeat:
        return RivalOutput("missing")
    if repeat not in by_repeat:
        repeat = sorted(by_repeat)[repeat % len(by_repeat)]
    return RivalOutput("given", by_repeat[repeat])
