"""Build a site: take its options, choose its Runs, and run its targets, with one writer at a time."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from enum import IntEnum
from pathlib import Path

from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.base.project import Project
from evalstand.base.sources import digest
from evalstand.record.catalog import Catalog
from evalstand.record.names import expand_experiments
from evalstand.record.reader import SlotReader
from evalstand.results.current import current_runs
from evalstand.results.facts import FactReader
from evalstand.site import targets
from evalstand.site.builder import Builder, Built, Digests, MustWrite, read_manifest


class Stage(IntEnum):
    """How much of a site a command needs. Each stage needs those before it. A target's name starts with its stage's."""

    RUNS = 1
    SAMPLE = 2
    CUSTOM = 3
    HTML = 4


@dataclass(frozen=True)
class BuildOptions:
    """What a site holds, as the flags of a command say. The site's manifest keeps them."""

    run_ids: Sequence[str] = ()
    experiments: Sequence[str] = ()
    pool: bool = False
    scores_only: bool = False
    report: str | None = None  # from the project's root, as is `templates`
    templates: str | None = None

    @classmethod
    def of_site(cls, site: Path) -> "BuildOptions":
        """Return the options that a site was last built with."""
        stored = read_manifest(site).options
        return cls(**{field.name: stored[field.name] for field in fields(cls) if field.name in stored})

    def as_json(self) -> dict[str, object]:
        """Return the options that are not at their default, as JSON data."""
        return {name: list(value) if type(value) is tuple else value for name, value in asdict(self).items() if value}

    def working_folder(self, project: Project) -> Path:
        """Return where a command that only reads may build: never over a site that was built with other options."""
        if not self.as_json() and not BuildOptions.of_site(project.site).as_json():
            return project.site
        return project.cache / f"site-{digest(ascii(self.as_json()).encode())[:12]}"


@dataclass(frozen=True)
class _OwnFiles:
    """What a project adds to its site. Each name starts from the project's root."""

    notes: tuple[str, ...] = ()  # files, folders and patterns
    report: str | None = None
    templates: str | None = None

    @classmethod
    def of(cls, project: Project, options: BuildOptions) -> "_OwnFiles":
        """Read the project's settings. A flag overrides its setting."""
        settings = project.settings()
        return cls(
            notes=settings.get("notes", ()),
            report=options.report or settings.get("report"),
            templates=options.templates or settings.get("templates"),
        )

    def watched(self, project: Project) -> list[str]:
        paths = [project.root / name for name in (*self.notes, self.report, self.templates) if name]
        return [f"{path}/**" if path.is_dir() else str(path) for path in paths]


def watched_paths(project: Project, options: BuildOptions) -> list[str]:
    """Return the project's notes, report file and templates, as files and patterns to watch."""
    return _OwnFiles.of(project, options).watched(project)


def build(
    project: Project,
    catalog: Catalog,
    out: Path,
    options: BuildOptions,
    last: Stage = Stage.HTML,
    *,
    is_shared: bool = True,
) -> Built:
    """Bring the site in `out` up to date, as far as the stage `last`.

    It holds the Runs that the options name, or else the current Sample and all history, of some Experiments or all.
    A folder that no other process knows of is not `is_shared`, and needs no lock.
    """
    if out.is_relative_to(project.record):
        raise UsageError(f"{shown(out)} is inside the Record. Give --out a folder outside it.")
    if options.pool and options.run_ids:
        raise UsageError("--pool is about the current results, and --run takes Runs whole. Give one of them.")
    site_build = _SiteBuild(project, catalog, out, options, last)
    try:
        with _rare_garbage_collection():
            try:
                built = site_build.run(may_write=not is_shared)  # taking the lock would itself write a file
            except MustWrite:
                with _site_lock(project, out):
                    built = site_build.run(may_write=True)
    except OSError as error:
        place = shown(error.filename or out)
        raise UsageError(
            f"The report cannot be written: {error.strerror} ({place}). The last one is as it was."
        ) from None
    if is_shared and project.home.is_dir():
        site_build.digests.save()
    return built


class _SiteBuild:
    """All that one build is made from. It may run twice: once to see if there is work, and again with the lock."""

    def __init__(self, project: Project, catalog: Catalog, out: Path, options: BuildOptions, last: Stage) -> None:
        self._project, self._catalog, self._out, self._options, self._last = project, catalog, out, options, last
        names = expand_experiments(options.experiments, (run.header.name for run in catalog.sealed.values()))
        if options.run_ids:
            self._runs = [run for run in catalog.sealed.values() if run.id in options.run_ids]
        else:
            self._runs = [run for run in catalog.sealed.values() if not names or run.header.name in names]
        self._current = None
        if last >= Stage.SAMPLE and not options.run_ids:
            self._current = current_runs(catalog, project, names, pool=options.pool)
        self._own = _OwnFiles.of(project, options) if last >= Stage.CUSTOM else _OwnFiles()
        self._report = _existing_path(project, self._own.report, "report", is_folder=False)
        self._templates = _existing_path(project, self._own.templates, "templates", is_folder=True)
        self.digests = Digests(project.cache / "digests.json")

    def run(self, *, may_write: bool) -> Built:
        """Run the stages and publish their files. Raise MustWrite if there is work and `may_write` is false."""
        builder = Builder(self._out, self.digests, self._options.as_json(), may_write=may_write)
        custom = targets.CustomStage()
        with SlotReader(self._catalog) as slots:
            reader = FactReader(slots, with_slices=True)
            graph = targets.Graph(builder, reader, self.digests, self._runs, scores_only=self._options.scores_only)
            runs = targets.runs_stage(graph)
            if self._last >= Stage.SAMPLE:
                sample = targets.sample_stage(graph, self._current)
            if self._last >= Stage.CUSTOM:
                custom = targets.custom_stage(graph, sample, self._project, self._own.notes, self._report)
            if self._last >= Stage.HTML:
                targets.html_stage(graph, runs, sample, custom, self._templates)
            builder.keep(tuple(f"{stage.name.lower()}: " for stage in Stage if stage > self._last))
        sources = self._current.watched if self._current else []
        builder.built.warnings = custom.warnings
        builder.built.watched = [*sources, *self._own.watched(self._project), *custom.watched]
        return builder.publish()


@contextmanager
def _site_lock(project: Project, out: Path) -> Iterator[None]:
    """Wait until no other process is building in `out`, and keep others out during the block."""
    from filelock import FileLock

    project.make_home()
    with FileLock(project.home / "live" / f"site-{digest(os.fsencode(out))[:12]}.lock"):
        yield


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """Spare a build the collector's time: a shard is many small containers, and none is in a cycle."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _existing_path(project: Project, name: str | None, what: str, *, is_folder: bool) -> Path | None:
    """Return the path that the flag or the setting `what` names. Raise UsageError if nothing is there."""
    if name is None:
        return None
    path = Path(os.path.normpath(project.root / name))
    exists = path.is_dir() if is_folder else path.is_file()
    if not exists:
        raise UsageError(
            f"There is no {'folder' if is_folder else 'file'} {shown(path)}. "
            f"Correct --{what}, or the setting {what} in pyproject.toml, which starts from the project's root."
        )
    return path
