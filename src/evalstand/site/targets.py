"""The graph of a site: every target, what it is made from, and what makes it.

A target is rebuilt when the digest of one of its inputs changes. Targets come in four stages, each of which uses the
files of those before it, and a command builds only as far as it needs:

    runs     each Run's summary and shards of results, plain or compact; each Batch; the history
    sample   each Run against its predecessor; each Experiment's current results; each pair of those; current.json
    custom   the notes, the pages of the report file, and the list of both
    html     the assets; the scripts of each Run's plain shards and of its values; every page

The files themselves are made in `json_files`, `case_files` and `html_files`, from the figures in `cache`. A target's
name and the names of its inputs are what `build --explain` prints.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from evalstand.base.project import Project
from evalstand.base.sources import Source, digest, fingerprint
from evalstand.record.stored import StoredRun
from evalstand.report import paths
from evalstand.report.blocks import ShardScripts
from evalstand.results.current import CurrentRuns, MatchingRuns
from evalstand.results.documents import CurrentExperiment, PageEntry, RankedExperiment, RunDetails, narrowed
from evalstand.results.history import series_in, with_predecessors
from evalstand.results.json_data import json_bytes
from evalstand.results.ranks import LabelPair, corrected_verdicts, pairs_to_compare, ranked, standings
from evalstand.results.sample import EvalSample, current_sample
from evalstand.results.summaries import run_as_experiment
from evalstand.site import rendering
from evalstand.site.builder import Builder, Files
from evalstand.site.cache import CachedResults, joined
from evalstand.site.case_files import CaseFiles
from evalstand.site.json_files import EvalSource, JsonFiles, Predecessor, Predecessors, SampleSource
from evalstand.site.parts import is_part
from evalstand.site.reading import Site

if TYPE_CHECKING:
    from evalstand.site.html_files import HtmlFiles

_NOTES_LIST, _REPORT_LIST = "api/pages/notes.json", "api/pages/report.json"
_FILE_INPUT = "the file "  # how the name of an input starts that is one of the project's files


@dataclass(frozen=True)
class Layout:
    """How a site stores its Runs' cases."""

    scores_only: bool
    compact: bool
    keep: int | None  # how many of each Experiment's Runs have theirs, beside the current Sample's; None is all


@dataclass(frozen=True)
class _BuiltExperiment:
    """An Experiment of the Sample, and the file that its document is in."""

    document: CurrentExperiment
    path: str
    source: SampleSource


class Graph:
    """One build of some Runs. The stages declare their targets to it, and it gives them the digests of their inputs."""

    def __init__(
        self,
        builder: Builder,
        results: CachedResults,
        runs: list[StoredRun],
        current: CurrentRuns | None,
        layout: Layout,
    ) -> None:
        """Without `current`, the Sample is the Runs themselves."""
        self.builder = builder
        self.results = results
        self.reader = results.reader
        self.runs = runs  # newest first
        self.current = current
        self.layout = layout
        self.site = Site(builder.out, builder.read)  # reads the files of the targets that are up to date
        self.json = JsonFiles(results, self.site, scores_only=layout.scores_only)
        self.case_files: dict[str, list[str]] = {}  # the paths of what the browser loads of each Run's cases so far
        self.label_files: dict[str, list[str]] = {}  # and of its labels, which only pages use
        self.scripts_of = lru_cache(maxsize=256)(self._scripts_of)
        self._made: dict[str, str] = {}  # the digest of each file so far, by its path
        self._common_inputs = {"evalstand": rendering.code_digest()}
        if layout.scores_only:
            self._common_inputs["--scores-only"] = "on"

    def target(self, name: str, inputs: Mapping[str, str], make: Callable[[], Files]) -> list[str]:
        """Bring a target up to date, and return the paths of its files."""
        outputs = self.builder.target(name, {**inputs, **self._common_inputs}, make)
        self._made |= outputs
        return list(outputs)

    def correct_inputs(self, name: str, inputs: Mapping[str, str]) -> None:
        self.builder.correct_inputs(name, {**inputs, **self._common_inputs})

    def of_file(self, path: str) -> str:
        """Return the digest of a file that an earlier target made."""
        return self._made[path]

    def of_files(self, files: Iterable[str]) -> str:
        return joined(map(self.of_file, files))

    def of_cases(self, run_ids: Iterable[str]) -> str:
        """Return a digest of where some Runs' cases are. Their files are named after their content."""
        kinds = (self.case_files, self.label_files)
        return joined(path for run_id in run_ids for files in kinds for path in files.get(run_id, ()))

    def _scripts_of(self, run_id: str) -> list[ShardScripts]:
        """Return where the browser finds each shard of a Run: nowhere, if the site lacks its cases."""
        if run_id not in self.case_files:
            return []
        run = self.site.summary(run_id)
        if "compact_shards" in run:
            files = [(shard["rows"], shard["details"], "") for shard in run["compact_shards"]]
        else:
            scripts = [path for path in self.case_files[run_id] if not is_part(path)]
            files = list(zip(scripts[::2], scripts[1::2], run["shards"], strict=True))
        return [
            ShardScripts(rows=rows, details=details, json=json, start=start)
            for (rows, details, json), start in zip(files, run["shard_starts"], strict=True)
        ]

    @cached_property
    def run_ids(self) -> set[str]:
        return {run.id for run in self.runs}

    @cached_property
    def experiments(self) -> list[_BuiltExperiment]:
        """The Experiments of the Sample, which are built when they are first needed."""
        if self.current is None:
            return [_named_run(self, run) for run in self.runs]
        pool = self.current.kind == "pooled"
        return [_experiment(self, name, evals, pool=pool) for name, evals in self.current.by_experiment().items()]


# Stage 1: runs


@dataclass(frozen=True)
class RunsStage:
    """What the later stages need of the first."""

    with_plain_shards: list[StoredRun]  # oldest first. Their scripts are still to be made


def runs_stage(graph: Graph) -> RunsStage:
    """Build the JSON of each Run and each Batch, and the history."""
    is_published = graph.reader.catalog.is_published
    dropped, stage = _without_cases(graph), RunsStage([])
    for run in reversed(graph.runs):  # so that a Run comes after those that it refers to
        name = f"runs: {run.id}"
        inputs = {
            "its Record files": graph.results.of_record(run.id),
            "its Batch's status": str(is_published(run)),
            **graph.results.labels_input(run),
        }
        if _origins(run):
            inputs["the Runs that it refers to"] = graph.results.of_run(run)
        if run.id in dropped:
            graph.target(name, inputs | {"--keep": "no cases"}, partial(graph.json.run_without_cases, run))
        elif graph.layout.compact:
            inputs |= {"--compact": "on", **_inputs_of_scripts(graph, run)}
            make = partial(graph.json.compact_run, run, partial(_case_files, graph, run))
            *graph.case_files[run.id], _summary = graph.target(name, inputs, make)
        else:
            graph.target(name, inputs, partial(graph.json.run, run))
            stage.with_plain_shards.append(run)

    for batch_id, siblings in {run.header.batch_id: run.header.siblings for run in graph.runs}.items():
        members = [run_id for run_id in siblings if run_id in graph.run_ids]
        inputs = {"its Runs": graph.of_files(map(paths.run_json, members))}
        graph.target(f"runs: {batch_id}", inputs, partial(graph.json.batch, members))

    history = [run.id for run in graph.runs if is_published(run)]
    inputs = {"the Runs": graph.of_files(map(paths.run_json, history))}
    graph.target("runs: history", inputs, partial(graph.json.history, history))
    return stage


def _without_cases(graph: Graph) -> set[str]:
    """Return the Runs whose cases `--keep` leaves out. A cancelled Run pushes out no other."""
    if graph.layout.keep is None:
        return set()
    older, newer_count = set(), Counter[str]()
    for run in graph.runs:
        if newer_count[run.header.name] >= graph.layout.keep:
            older.add(run.id)
        newer_count[run.header.name] += graph.reader.catalog.is_published(run)
    return older and older.difference(*(each.document["runs"] for each in graph.experiments))


def _origins(run: StoredRun) -> list[str]:
    return run.seal.origins if run.seal else []


def _inputs_of_scripts(graph: Graph, run: StoredRun) -> dict[str, str]:
    """Return what a Run's scripts are made from, beside its results."""
    present = [origin for origin in _origins(run) if origin in graph.run_ids]
    inputs = {"the Markdown library": rendering.markdown_version()}
    if present:
        inputs["the cases that it points to"] = joined([*present, graph.of_cases(present)])
    return inputs


def _case_files(graph: Graph, run: StoredRun) -> CaseFiles:
    return CaseFiles(graph.reader, run, graph.scripts_of, graph.run_ids)


# Stage 2: sample


@dataclass
class SampleStage:
    """What the later stages need of the second."""

    experiments: list[RankedExperiment] = field(default_factory=list)
    sources: dict[str, SampleSource] = field(default_factory=dict)  # by the Experiment's label
    comparisons: dict[str, list[str]] = field(default_factory=dict)  # the Runs that each is of, by its key
    predecessors: Predecessors = field(default_factory=dict)


def sample_stage(graph: Graph) -> SampleStage:
    """Build the JSON of the Sample and its comparisons."""
    stage, current, built = SampleStage(), graph.current, graph.experiments
    _compare_with_predecessors(graph, stage)

    if current is None:
        is_published = graph.reader.catalog.is_published
        warnings = [f"{run.id} was cancelled before it finished." for run in graph.runs if not is_published(run)]
    else:
        warnings = current.warnings
    stage.experiments = ranked([each.document for each in built])
    stage.sources = {listed["label"]: each.source for listed, each in zip(stage.experiments, built, strict=True)}

    pairs = pairs_to_compare(stage.experiments)
    if current is None:  # named Runs are listed newest first, and the older of two is A
        pairs = [LabelPair(pair.b, pair.a) for pair in pairs]
    pair_keys = {pair: _comparison(graph, stage, stage.sources[pair.a], stage.sources[pair.b]) for pair in pairs}

    # A verdict against the leader leads to a page that says the same, so the leader is A there.
    against_leader: dict[LabelPair, str] = {}
    for leader, *others in standings(stage.experiments).values():
        for pair in (LabelPair(leader["label"], other["label"]) for other in others):
            against_leader[pair] = _comparison(graph, stage, stage.sources[pair.a], stage.sources[pair.b])

    main_runs = [(figures["main_run"], name) for each in stage.experiments for name, figures in each["by_eval"].items()]
    earlier = [
        stage.predecessors[run_id][name] for run_id, name in main_runs if name in stage.predecessors.get(run_id, ())
    ]
    earlier_keys = [each.key for each in earlier]
    kind = current.kind if current else "named"
    inputs = {
        "its Experiments": graph.of_files(each.path for each in built),
        "their comparisons": graph.of_files(map(paths.comparison_json, [*pair_keys.values(), *earlier_keys])),
        "their histories": joined(run_id for each in earlier for run_id in each.series),
        "the warnings": digest(json_bytes({"sample": kind, "warnings": warnings})),
    }
    make = partial(graph.json.current, kind, warnings, stage.experiments, pair_keys, against_leader, stage.predecessors)
    graph.target("sample: current", inputs, make)
    return stage


def _compare_with_predecessors(graph: Graph, stage: SampleStage) -> None:
    """Compare each Eval of each Run with its previous Run."""
    by_series = series_in(filter(graph.reader.catalog.is_published, graph.runs))
    for series in by_series.values():
        ids = [each.run.id for each in series]
        for earlier, later in with_predecessors(series):
            key = _comparison(graph, stage, _run_source(graph, earlier.run), _run_source(graph, later.run))
            stage.predecessors.setdefault(later.run.id, {})[later.eval.name] = Predecessor(key, earlier.run.id, ids)


def _comparison(graph: Graph, stage: SampleStage, a: SampleSource, b: SampleSource) -> str:
    """Build the comparison of two Samples, unless this build has already, and return its key."""
    key = paths.comparison_key(a.key, b.key)
    if key not in stage.comparisons:
        graph.target(
            f"sample: compare {key}", {"A": a.digest, "B": b.digest}, partial(graph.json.comparison, key, a, b)
        )
        stage.comparisons[key] = a.run_ids + b.run_ids
    return key


def _run_source(graph: Graph, run: StoredRun) -> SampleSource:
    return SampleSource(run.id, graph.results.of_run(run), [run.id], partial(graph.results.sample, run))


def _named_run(graph: Graph, run: StoredRun) -> _BuiltExperiment:
    document = run_as_experiment(narrowed(graph.site.summary(run.id), RunDetails))
    source = _run_source(graph, run)

    def read_eval(name: str) -> EvalSample:
        return graph.json.sample(source).evals[name]

    evals = {
        name: EvalSource(joined([source.digest, paths.key_of(name)]), partial(read_eval, name))
        for name in document["by_eval"]
    }
    return _BuiltExperiment(document, paths.run_json(run.id), replace(source, evals=evals))


def _experiment(graph: Graph, name: str, evals: list[MatchingRuns], *, pool: bool) -> _BuiltExperiment:
    """Build one Experiment's part of the current Sample. Only its Evals that are not stale are compared."""
    path = paths.experiment_json(name)
    choices = [
        digest(
            json_bytes(
                [pool, runs.basis.run.id, runs.basis.index, [each.run.id for each in runs.matching], runs.stale_because]
            )
        )
        for runs in evals
    ]
    records = [joined(graph.results.of_run(each.run) for each in runs.matching) for runs in evals]
    inputs = {"the choice of Runs": joined(choices), "their Record files": joined(records)}
    of_labels = graph.reader.labels.digest_of(runs.basis.eval.name for runs in evals)
    labels = {"its labels": of_labels} if of_labels else {}
    graph.target(f"sample: {name}", inputs | labels, partial(graph.json.experiment, path, evals, pool=pool))
    document: CurrentExperiment = graph.site.document(path)

    def read_eval(runs: MatchingRuns) -> EvalSample:
        return current_sample(graph.reader, [runs], pool=pool).evals[runs.basis.eval.name]

    by_eval = {
        runs.basis.eval.name: EvalSource(joined([choice, record]), partial(read_eval, runs))
        for runs, choice, record in zip(evals, choices, records, strict=True)
        if not runs.stale_because
    }
    read = partial(current_sample, graph.reader, [runs for runs in evals if not runs.stale_because], pool=pool)
    source = SampleSource(paths.key_of(name), joined(inputs.values()), document["runs"], read, by_eval)
    return _BuiltExperiment(document, path, source)


# Stage 3: custom


@dataclass
class CustomStage:
    """What the last stage, and `view`, need of the third."""

    pages: list[PageEntry] = field(default_factory=list)
    watched: list[str] = field(default_factory=list)  # the files that the report file used
    warnings: list[str] = field(default_factory=list)


def custom_stage(
    graph: Graph, sample: SampleStage, project: Project, notes: tuple[str, ...], report: Path | None
) -> CustomStage:
    """Build the JSON of the project's own pages. `notes` are the patterns of its setting."""
    stage, lists = CustomStage(), []
    if notes:
        from evalstand.site.own_pages import note_files  # most projects have no pages of their own

        files, stage.warnings = note_files(project, notes)
        make = partial(graph.json.notes, _NOTES_LIST, project, files)
        graph.target("custom: notes", _of_project_files(project, files), make)
        lists.append(_NOTES_LIST)
    if report and not graph.layout.scores_only:  # its pages may hold any text
        used = _report_pages(graph, sample, project, report)
        stage.watched = [str(project.root / file) for file in used]
        lists.append(_REPORT_LIST)
    stage.pages = [page for path in reversed(lists) for page in graph.site.document(path)["pages"]]
    graph.target("custom: pages", {"the lists": graph.of_files(lists)}, partial(graph.json.page_list, stage.pages))
    return stage


def _report_pages(graph: Graph, sample: SampleStage, project: Project, report: Path) -> list[str]:
    """Build the report file's pages, and return the files that it used.

    Which those are is known only once it has run. So the target is checked against the files of its last build, and
    if it is rebuilt, its inputs are corrected.
    """
    name, file = "custom: report", project.relative(report)
    inputs = {"the Sample": joined(source.digest for source in sample.sources.values()), "--report": file}
    earlier = [each for each in graph.builder.earlier_inputs(name) if each.startswith(_FILE_INPUT)]
    used = sorted({file, *(each.removeprefix(_FILE_INPUT) for each in earlier)})
    runs_of_file = []

    def make() -> Files:
        runs_of_file.append(graph.json.run_report_file(report, sample.sources, project))
        return graph.json.pages(_REPORT_LIST, runs_of_file[0].pages)

    graph.target(name, inputs | _of_project_files(project, used), make)
    if runs_of_file:
        used = runs_of_file[0].used
        graph.correct_inputs(name, inputs | _of_project_files(project, used))
    return used


def _of_project_files(project: Project, files: Iterable[str]) -> dict[str, str]:
    return {f"{_FILE_INPUT}{file}": fingerprint(project.root, Source("file", file)) for file in files}


# Stage 4: html


def html_stage(graph: Graph, runs: RunsStage, sample: SampleStage, custom: CustomStage, templates: Path | None) -> None:
    """Build every page, and the scripts that hold their tables' rows. `templates` are the project's own."""
    from evalstand.site.html_files import HtmlFiles  # most commands stop before this stage
    from evalstand.site.images import template_images

    html = HtmlFiles(
        graph.json, graph.site, graph.scripts_of, custom.pages, templates, scores_only=graph.layout.scores_only
    )
    of_templates = {"the templates": rendering.templates_digest(templates)}
    of_assets = {"the assets": joined(html.look.assets.values())}
    of_look = of_templates | of_assets | {"the menu": digest(json_bytes(html.look.menu))}

    def page(name: str, inputs: dict[str, str], make: Callable[[], Files]) -> None:
        graph.target(f"html: {name}", of_look | inputs, make)

    graph.builder.target("html: assets", of_assets, html.assets)
    if images := template_images(templates):
        graph.builder.target("html: images", {path: digest(data) for path, data in images}, lambda: images)

    _scripts_of_runs(graph, runs, html)

    corrected = corrected_verdicts(graph.site.current()) if len(sample.experiments) > 2 else {}
    for key, run_ids in sample.comparisons.items():
        inputs = {"its data": graph.of_files([paths.comparison_json(key)]), "its cases": graph.of_cases(run_ids)}
        if key in corrected:
            inputs["the other pairs"] = digest(json_bytes(corrected[key]))
        page(f"compare {key}", inputs, partial(html.comparison, key, corrected.get(key, {})))

    for run in graph.runs:
        earlier_keys = [each.key for each in sample.predecessors.get(run.id, {}).values()]
        inputs = {
            "its data": graph.of_file(paths.run_json(run.id)),
            "its cases": graph.of_cases([run.id]),
            "the previous Run": graph.of_files(map(paths.comparison_json, earlier_keys)),
        }
        page(run.id, inputs, partial(html.run, run.id, sample.predecessors))

    history = list(filter(graph.reader.catalog.is_published, graph.runs))
    if len(history) > 1:
        scripts = _values_of_runs(graph, history, html)
        built = sorted({each.key for by_eval in sample.predecessors.values() for each in by_eval.values()})
        inputs = {"its data": graph.of_file(paths.RUNS), "the Runs' values": joined([*scripts.values(), *built])}
        page("two Runs", inputs, partial(html.two_runs, scripts, built))

    for eval_name, rivals in standings(sample.experiments).items():
        if len(rivals) > 1:
            sources = {rival["label"]: sample.sources[rival["label"]].evals[eval_name] for rival in rivals}
            inputs = {
                "its Experiments": digest(json_bytes({label: source.digest for label, source in sources.items()})),
                "its cases": graph.of_cases(
                    run_id for rival in rivals for run_id in rival["by_eval"][eval_name]["runs"]
                ),
            }
            page(f"cases of {eval_name}", inputs, partial(html.side_by_side, eval_name, sources))

    if not graph.layout.scores_only:
        queues = _label_queues(graph, sample, html)
        page("labelling", {"its outputs": joined(queues)}, partial(html.labelling, queues))

    for entry in custom.pages:
        page(entry["path"], {"its data": graph.of_file(entry["json"])}, partial(html.custom_page, entry["json"]))

    of_sample = {"its data": graph.of_file(paths.CURRENT)}
    page("about", of_sample | {"the notes": graph.of_file(paths.PAGES)}, html.about)
    page("comparisons", of_sample, html.comparisons)
    page("history", {"its data": graph.of_file(paths.RUNS)}, html.history)
    page("overview", of_sample, html.overview)


def _scripts_of_runs(graph: Graph, runs: RunsStage, html: "HtmlFiles") -> None:
    """Build the scripts of each Run's plain shards, and of its labels."""

    def make_scripts(run: StoredRun) -> Files:
        return _case_files(graph, run).scripts(graph.site, graph.site.summary(run.id))

    for run in runs.with_plain_shards:
        inputs = {"its results": graph.of_file(paths.run_json(run.id)), **_inputs_of_scripts(graph, run)}
        graph.case_files[run.id] = graph.target(f"html: {run.id} cases", inputs, partial(make_scripts, run))

    for run in graph.runs:
        if graph.results.labels_input(run):
            inputs = {"its data": graph.of_file(paths.run_json(run.id))}
            graph.label_files[run.id] = graph.target(f"html: {run.id} labels", inputs, partial(html.labels, run.id))


def _values_of_runs(graph: Graph, history: list[StoredRun], html: "HtmlFiles") -> dict[str, str]:
    """Build what the browser needs to compare any two Runs that have their cases. Return each one's script, by id."""
    scripts = {}
    secret = graph.results.secret_of(history[-1]) if graph.layout.scores_only else ""
    for run in reversed(history):
        if run.id in graph.case_files:
            inputs = {"its Record files": graph.results.of_run(run), "its cases": graph.of_cases([run.id])}
            if secret:
                inputs["the oldest Run"] = graph.results.of_record(history[-1].id)
            make = partial(html.values, partial(graph.results.sample, run), secret)
            scripts[run.id] = graph.target(f"html: {run.id} values", inputs, make)[-1]
    return scripts


def _label_queues(graph: Graph, sample: SampleStage, html: "HtmlFiles") -> list[str]:
    """Build each Eval's outputs to label, and return the paths of their scripts."""
    by_eval: dict[str, list[RankedExperiment]] = {}
    for experiment in sorted(sample.experiments, key=lambda each: each["label"]):
        for eval_name in sample.sources[experiment["label"]].evals:
            by_eval.setdefault(eval_name, []).append(experiment)
    scripts = []
    for eval_name, experiments in sorted(by_eval.items()):
        sources = [sample.sources[each["label"]].evals[eval_name] for each in experiments]
        run_ids = [run_id for each in experiments for run_id in each["by_eval"][eval_name]["runs"]]
        inputs = {
            "its Experiments": joined(source.digest for source in sources),
            "its cases": graph.of_cases(run_ids),
            "its labels": graph.reader.labels.digest_of([eval_name]),
        }
        make = partial(html.label_queue, eval_name, sources)
        scripts += graph.target(f"html: outputs of {eval_name} to label", inputs, make)
    return scripts
