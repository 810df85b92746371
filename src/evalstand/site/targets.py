"""The graph of a site: every target, what it is made from, and what makes it.

A target is rebuilt when the digest of one of its inputs changes. Targets come in four stages, each of which uses the
files of those before it, and a command builds only as far as it needs:

    runs     each Run's summary and shards of results; each Batch; the history
    sample   each Run against its predecessor; each Experiment's current results; each pair of those; current.json
    custom   the notes, the pages of the report file, and the list of both
    html     the assets; each shard's scripts; every page

The files themselves are made in `json_files` and `html_files`. A target's name and the names of its inputs are what
`build --explain` prints.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from evalstand.base.project import Project
from evalstand.base.sources import Source, digest, fingerprint
from evalstand.record.stored import StoredRun
from evalstand.report import paths
from evalstand.report.blocks import ShardScripts
from evalstand.results.current import CurrentRuns, MatchingRuns
from evalstand.results.documents import CurrentExperiment, PageEntry, RankedExperiment, RunDetails, narrowed
from evalstand.results.facts import FactReader
from evalstand.results.history import series_in, with_predecessors
from evalstand.results.json_data import json_bytes
from evalstand.results.ranks import LabelPair, corrected_verdicts, pairs_to_compare, ranked, standings
from evalstand.results.sample import current_sample, run_sample
from evalstand.results.summaries import run_as_experiment
from evalstand.site import rendering
from evalstand.site.builder import Builder, Digests, Files
from evalstand.site.json_files import JsonFiles, Predecessor, Predecessors, SampleSource
from evalstand.site.reading import Site

_NOTES_LIST, _REPORT_LIST = "api/pages/notes.json", "api/pages/report.json"
_FILE_INPUT = "the file "  # how the name of an input starts that is one of the project's files


def _joined(digests: Iterable[str]) -> str:
    return digest(" ".join(digests).encode())


class Graph:
    """One build of some Runs. The stages declare their targets to it, and it gives them the digests of their inputs."""

    def __init__(
        self, builder: Builder, reader: FactReader, digests: Digests, runs: list[StoredRun], *, scores_only: bool
    ) -> None:
        self.builder = builder
        self.reader = reader
        self.runs = runs  # newest first
        self.scores_only = scores_only
        self.site = Site(builder.out, builder.document)  # reads the files of the targets that are up to date
        self.json = JsonFiles(reader, self.site, scores_only=scores_only)
        self._digests = digests
        self._made: dict[str, str] = {}  # the digest of each file so far, by its path
        self._common_inputs = {"evalstand": rendering.code_digest()} | ({"--scores-only": "on"} if scores_only else {})
        self.of_record = cache(self._of_record)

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
        return _joined(map(self.of_file, files))

    def _of_record(self, run_id: str) -> str:
        """Return a digest of a Run's files. It is of their bytes and not of the seal, so that damage is noticed."""
        run = self.reader.catalog.sealed.get(run_id)
        if run is None or run.seal is None:
            return "gone"
        names = ("header", "complete", *run.seal.segments)
        return _joined(self._digests.of(f"{run.folder}{os.sep}{name}") for name in names)

    def of_records_and_origins(self, runs: Iterable[StoredRun]) -> str:
        """Return a digest of the files of some Runs, and of those of the Runs that they refer to."""
        run_ids = {run_id for run in runs for run_id in (run.id, *_origins(run))}
        return _joined(map(self.of_record, sorted(run_ids)))


def _origins(run: StoredRun) -> list[str]:
    return run.seal.origins if run.seal else []


# Stage 1: runs


@dataclass(frozen=True)
class RunsStage:
    """What the later stages need of the first."""

    shards: dict[str, list[str]]  # the paths of each Run's shards, by its id


def runs_stage(graph: Graph) -> RunsStage:
    """Build the JSON of each Run and each Batch, and the history."""
    is_published = graph.reader.catalog.is_published
    shards: dict[str, list[str]] = {}
    for run in graph.runs:
        inputs = {
            "its Record files": graph.of_record(run.id),
            "its Batch's status": str(is_published(run)),
            "the Runs that it refers to": _joined(map(graph.of_record, _origins(run))),
        }
        *shards[run.id], _summary = graph.target(f"runs: {run.id}", inputs, partial(graph.json.run, run))

    for batch_id, siblings in {run.header.batch_id: run.header.siblings for run in graph.runs}.items():
        members = [run_id for run_id in siblings if run_id in shards]
        inputs = {"its Runs": graph.of_files(map(paths.run_json, members))}
        graph.target(f"runs: {batch_id}", inputs, partial(graph.json.batch, members))

    history = [run.id for run in graph.runs if is_published(run)]
    inputs = {"the Runs": graph.of_files(map(paths.run_json, history))}
    graph.target("runs: history", inputs, partial(graph.json.history, history))
    return RunsStage(shards)


# Stage 2: sample


@dataclass
class SampleStage:
    """What the later stages need of the second."""

    experiments: list[RankedExperiment] = field(default_factory=list)
    sources: dict[str, SampleSource] = field(default_factory=dict)  # by the Experiment's label
    comparisons: dict[str, list[str]] = field(default_factory=dict)  # the Runs that each is of, by its key
    predecessors: Predecessors = field(default_factory=dict)


@dataclass(frozen=True)
class _BuiltExperiment:
    """An Experiment of the Sample, and the file that its document is in."""

    document: CurrentExperiment
    path: str
    source: SampleSource


def sample_stage(graph: Graph, current: CurrentRuns | None) -> SampleStage:
    """Build the JSON of the Sample and its comparisons. Without `current`, the Sample is the Runs themselves."""
    stage = SampleStage()
    _compare_with_predecessors(graph, stage)

    if current is None:
        built = [_named_run(graph, run) for run in graph.runs]
        is_published = graph.reader.catalog.is_published
        warnings = [f"{run.id} was cancelled before it finished." for run in graph.runs if not is_published(run)]
    else:
        pool = current.kind == "pooled"
        built = [_experiment(graph, name, evals, pool=pool) for name, evals in current.by_experiment().items()]
        warnings = current.warnings
    stage.experiments = ranked([each.document for each in built])
    stage.sources = {listed["label"]: each.source for listed, each in zip(stage.experiments, built, strict=True)}

    pairs = pairs_to_compare(stage.experiments)
    if current is None:  # named Runs are listed newest first, and the older of two is A
        pairs = [LabelPair(pair.b, pair.a) for pair in pairs]
    pair_keys = {pair: _comparison(graph, stage, stage.sources[pair.a], stage.sources[pair.b]) for pair in pairs}

    main_runs = [(figures["main_run"], name) for each in stage.experiments for name, figures in each["by_eval"].items()]
    earlier = [
        stage.predecessors[run_id][name] for run_id, name in main_runs if name in stage.predecessors.get(run_id, ())
    ]
    earlier_keys = [each.key for each in earlier]
    kind = current.kind if current else "named"
    inputs = {
        "its Experiments": graph.of_files(each.path for each in built),
        "their comparisons": graph.of_files(map(paths.comparison_json, [*pair_keys.values(), *earlier_keys])),
        "their histories": _joined(run_id for each in earlier for run_id in each.series),
        "the warnings": digest(json_bytes({"sample": kind, "warnings": warnings})),
    }
    make = partial(graph.json.current, kind, warnings, stage.experiments, pair_keys, stage.predecessors)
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
    return SampleSource(run.id, graph.of_records_and_origins([run]), [run.id], partial(run_sample, graph.reader, run))


def _named_run(graph: Graph, run: StoredRun) -> _BuiltExperiment:
    document = run_as_experiment(narrowed(graph.site.summary(run.id), RunDetails))
    return _BuiltExperiment(document, paths.run_json(run.id), _run_source(graph, run))


def _experiment(graph: Graph, name: str, evals: list[MatchingRuns], *, pool: bool) -> _BuiltExperiment:
    """Build one Experiment's part of the current Sample. Only its Evals that are not stale are compared."""
    path = paths.experiment_json(name)
    choice = [
        [runs.basis.run.id, runs.basis.index, [each.run.id for each in runs.matching], runs.stale_because]
        for runs in evals
    ]
    inputs = {
        "the choice of Runs": digest(json_bytes([pool, choice])),
        "their Record files": graph.of_records_and_origins(each.run for runs in evals for each in runs.matching),
    }
    graph.target(f"sample: {name}", inputs, partial(graph.json.experiment, path, evals, pool=pool))
    document: CurrentExperiment = graph.builder.document(path)
    read = partial(current_sample, graph.reader, [runs for runs in evals if not runs.stale_because], pool=pool)
    source = SampleSource(paths.key_of(name), _joined(inputs.values()), document["runs"], read)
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
    if report and not graph.scores_only:  # its pages may hold any text
        used = _report_pages(graph, sample, project, report)
        stage.watched = [str(project.root / file) for file in used]
        lists.append(_REPORT_LIST)
    stage.pages = [page for path in reversed(lists) for page in graph.builder.document(path)["pages"]]
    graph.target("custom: pages", {"the lists": graph.of_files(lists)}, partial(graph.json.page_list, stage.pages))
    return stage


def _report_pages(graph: Graph, sample: SampleStage, project: Project, report: Path) -> list[str]:
    """Build the report file's pages, and return the files that it used.

    Which those are is known only once it has run. So the target is checked against the files of its last build, and
    if it is rebuilt, its inputs are corrected.
    """
    name, file = "custom: report", project.relative(report)
    inputs = {"the Sample": _joined(source.digest for source in sample.sources.values()), "--report": file}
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

    html = HtmlFiles(graph.json, graph.site, custom.pages, templates, scores_only=graph.scores_only)
    of_templates = {"the templates": rendering.templates_digest(templates)}
    of_assets = {"the assets": _joined(html.look.assets.values())}
    of_look = of_templates | of_assets | {"the menu": digest(json_bytes(html.look.menu))}

    def page(name: str, inputs: dict[str, str], make: Callable[[], Files]) -> None:
        graph.target(f"html: {name}", of_look | inputs, make)

    def of_scripts(run_ids: Iterable[str]) -> str:
        return digest(json_bytes([html.scripts[run_id] for run_id in run_ids]))

    graph.builder.target("html: assets", of_assets, html.assets)

    for run in graph.runs:
        html.scripts[run.id] = []
        origins = [origin for origin in _origins(run) if origin in runs.shards]
        for number, shard in enumerate(runs.shards[run.id], 1):
            start = 0 if number == 1 else graph.site.summary(run.id)["shard_starts"][number - 1]
            inputs = {"its results": graph.of_file(shard), "its Run": graph.of_file(paths.run_json(run.id))}
            if origins:
                inputs["the Runs that it refers to"] = _joined(origins)
            make = partial(html.shard_scripts, run.id, number, shard, origins)
            details, rows = graph.target(f"html: {run.id} cases {number}", of_templates | inputs, make)
            html.scripts[run.id].append(ShardScripts(rows=rows, details=details, json=shard, start=start))

    corrected = corrected_verdicts(graph.site.current()) if len(sample.experiments) > 2 else {}
    for key, run_ids in sample.comparisons.items():
        inputs = {"its data": graph.of_files([paths.comparison_json(key)]), "its cases": of_scripts(run_ids)}
        if key in corrected:
            inputs["the other pairs"] = digest(json_bytes(corrected[key]))
        page(f"compare {key}", inputs, partial(html.comparison, key, corrected.get(key, {})))

    for run in graph.runs:
        earlier_keys = [each.key for each in sample.predecessors.get(run.id, {}).values()]
        inputs = {
            "its data": graph.of_file(paths.run_json(run.id)),
            "its cases": of_scripts([run.id]),
            "the previous Run": graph.of_files(map(paths.comparison_json, earlier_keys)),
        }
        page(run.id, inputs, partial(html.run, run.id, sample.predecessors))

    for eval_name, rivals in standings(sample.experiments).items():
        if len(rivals) > 1:
            sources = {rival["label"]: sample.sources[rival["label"]] for rival in rivals}
            inputs = {
                "its Experiments": _joined(source.digest for source in sources.values()),
                "its cases": of_scripts(run_id for rival in rivals for run_id in rival["runs"]),
            }
            page(f"cases of {eval_name}", inputs, partial(html.side_by_side, eval_name, sources))

    for entry in custom.pages:
        page(entry["path"], {"its data": graph.of_file(entry["json"])}, partial(html.custom_page, entry["json"]))

    of_sample = {"its data": graph.of_file(paths.CURRENT)}
    page("about", of_sample | {"the notes": graph.of_file(paths.PAGES)}, html.about)
    page("comparisons", of_sample, html.comparisons)
    page("history", {"its data": graph.of_file(paths.RUNS)}, html.history)
    page("overview", of_sample, html.overview)
