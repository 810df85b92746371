"""Build a site: take its options, choose its Runs, and run its targets, with one writer at a time."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, fields, replace
from enum import IntEnum
from pathlib import Path

from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.base.project import Project, Settings
from evalstand.base.sources import digest
from evalstand.record.catalog import Catalog
from evalstand.record.names import expand_experiments
from evalstand.record.source_texts import SourceTexts
from evalstand.results.current import current_runs
from evalstand.results.documents import RunSummary
from evalstand.results.labels import LabelSet, labels_folder
from evalstand.site import targets
from evalstand.site.builder import Builder, Built, Digests, MemoryBuilder, MustWrite, read_manifest
from evalstand.site.cache import BuildCache, CachedResults, CachedSlotReader
from evalstand.site.reading import Site
from evalstand.site.rendering import code_digest


class SiteNotWritable(UsageError):
    """A build could not write its files, as on a read-only or a full disk."""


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
    with_sources: bool = False
    report: str | None = None  # from the project's root, as is `templates`
    templates: str | None = None
    # These two change how the site is stored, and never an answer. None leaves one to the project's setting.
    compact: bool | None = None
    keep: int | None = None

    @classmethod
    def of_site(cls, site: Path) -> "BuildOptions":
        """Return the options that a site was last built with."""
        stored = read_manifest(site).options
        return cls(**{field.name: stored[field.name] for field in fields(cls) if field.name in stored})

    def as_json(self) -> dict[str, object]:
        """Return the options that are not at their default, as JSON data."""
        given = {name: value for name, value in asdict(self).items() if value}
        if self.compact is False:
            given["compact"] = False
        return {name: list(value) if type(value) is tuple else value for name, value in given.items()}

    @property
    def chooses_content(self) -> bool:
        """Whether any option but `compact` and `keep` is given."""
        return bool(replace(self, compact=None, keep=None).as_json())

    def stored_like(self, other: "BuildOptions") -> "BuildOptions":
        """Return these options, with `compact` and `keep` from `other` where they are not given."""
        compact = other.compact if self.compact is None else self.compact
        return replace(self, compact=compact, keep=self.keep or other.keep)

    def for_reading(self, project: Project) -> "BuildOptions":
        """Return the options that let a command that only reads use the project's site, however that is stored."""
        last = BuildOptions.of_site(project.site)
        return self if self.chooses_content or last.chooses_content else self.stored_like(last)

    def working_folder(self, project: Project) -> Path:
        """Return where a command that only reads may build: never over a site that was built with other options."""
        if not self.chooses_content and self.as_json() == BuildOptions.of_site(project.site).as_json():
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
        return [f"{path}/**" if path.is_dir() else str(path) for path in paths] + [f"{labels_folder(project)}/**"]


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
    A folder that no other process knows of is not `is_shared`: it needs no lock, and its build uses no cache.
    """
    if out.is_relative_to(project.record):
        raise UsageError(f"{shown(out)} is inside the Record. Give --out a folder outside it.")
    if options.pool and options.run_ids:
        raise UsageError("--pool is about the current results, and --run takes Runs whole. Give one of them.")
    site_build = _SiteBuild(project, catalog, out, options, last, is_shared=is_shared)
    try:
        with _rare_garbage_collection():
            try:
                built = site_build.on_disk(may_write=not is_shared)  # taking the lock would itself write a file
            except MustWrite:
                with _site_lock(project, out):
                    built = site_build.on_disk(may_write=True)
    except OSError as error:
        place = shown(error.filename or out)
        raise SiteNotWritable(
            f"The report cannot be written: {error.strerror} ({place}). The last one is as it was."
        ) from None
    if is_shared and project.home.is_dir():
        site_build.digests.save()
    return built


def site_for_reading(project: Project, catalog: Catalog, options: BuildOptions, last: Stage) -> Site:
    """Return a site that is up to date as far as the stage `last`. If the disk takes nothing, it is in memory."""
    options = options.for_reading(project)
    folder = options.working_folder(project)
    try:
        build(project, catalog, folder, options, last)
    except SiteNotWritable:
        with _rare_garbage_collection():
            builder = _SiteBuild(project, catalog, folder, options, last, is_shared=True).in_memory()
        return Site(folder, builder.read, project.record)
    return Site(folder, record=project.record)


def run_history(project: Project, catalog: Catalog) -> list[RunSummary]:
    """Return the summary of each published Run, newest first. It fills the cache, and writes no site."""
    digests = _digests_of(project)
    with _rare_garbage_collection(), CachedSlotReader(catalog, _cache_of(project), digests) as slots:
        results = CachedResults(slots, LabelSet.of_project(project))
        history = results.history(catalog.published)
    if project.home.is_dir():
        digests.save()
    return history


def _digests_of(project: Project) -> Digests:
    return Digests(project.cache / "digests.json")


def _cache_of(project: Project, *, is_wanted: bool = True) -> BuildCache:
    """Return the project's cache. Where evalstand has no folder yet, reading a Record is no reason to make one."""
    return BuildCache(project.facts if is_wanted and project.home.is_dir() else None, code_digest())


class _SiteBuild:
    """All that one build is made from. It may run twice: once to see if there is work, and again with the lock."""

    def __init__(
        self, project: Project, catalog: Catalog, out: Path, options: BuildOptions, last: Stage, *, is_shared: bool
    ) -> None:
        self._project, self._catalog, self._out, self._options, self._last = project, catalog, out, options, last
        names = expand_experiments(options.experiments, (run.header.name for run in catalog.sealed.values()))
        if options.run_ids:
            self._runs = [run for run in catalog.sealed.values() if run.id in options.run_ids]
        else:
            self._runs = [run for run in catalog.sealed.values() if not names or run.header.name in names]
        self._is_shared = is_shared
        settings = _settings(project, is_needed=last >= Stage.CUSTOM)
        stored = options.stored_like(BuildOptions(compact=settings.get("compact"), keep=settings.get("keep")))
        keep = None if options.run_ids else stored.keep  # Runs that are named are the Sample
        self._layout = targets.Layout(scores_only=options.scores_only, compact=bool(stored.compact), keep=keep)
        with_sources = (options.with_sources or settings.get("with_sources", False)) and not options.scores_only
        self._texts = SourceTexts(catalog.record) if with_sources else None
        self._current = None
        if (last >= Stage.SAMPLE or keep) and not options.run_ids:
            self._current = current_runs(catalog, project, names, pool=options.pool)
        self._own = _OwnFiles.of(project, options) if last >= Stage.CUSTOM else _OwnFiles()
        self._report = _existing_path(project, self._own.report, "report", is_folder=False)
        self._templates = _existing_path(project, self._own.templates, "templates", is_folder=True)
        self._labels = LabelSet.of_project(project)
        self.digests = _digests_of(project)

    def on_disk(self, *, may_write: bool) -> Built:
        """Run the stages and publish their files. Raise MustWrite if there is work and `may_write` is false."""
        builder = Builder(self._out, self.digests, self._options.as_json(), may_write=may_write)
        try:
            self._run_stages(builder)
            return builder.publish()
        except OSError:
            builder.discard()
            raise

    def in_memory(self) -> MemoryBuilder:
        builder = MemoryBuilder(self._out, self.digests, self._options.as_json())
        self._run_stages(builder)
        return builder

    def _run_stages(self, builder: Builder) -> None:
        cache = _cache_of(self._project, is_wanted=self._is_shared)
        custom = targets.CustomStage()
        with CachedSlotReader(self._catalog, cache, self.digests) as slots:
            results = CachedResults(slots, self._labels, self._texts)
            graph = targets.Graph(builder, results, self._runs, self._current, self._layout)
            runs = targets.runs_stage(graph)
            if self._last >= Stage.SAMPLE:
                sample = targets.sample_stage(graph)
            if self._last >= Stage.CUSTOM:
                custom = targets.custom_stage(graph, sample, self._project, self._own.notes, self._report)
            if self._last >= Stage.HTML:
                targets.html_stage(graph, runs, sample, custom, self._templates)
            builder.keep(tuple(f"{stage.name.lower()}: " for stage in Stage if stage > self._last))
        if builder.built.reasons:
            cache.drop_other_runs(self._catalog.sealed)
        sources = self._current.watched if self._current else []
        builder.built.warnings = custom.warnings
        builder.built.watched = [*sources, *self._own.watched(self._project), *custom.watched]


def _settings(project: Project, *, is_needed: bool) -> Settings:
    """Return the project's settings. A mistake in them does not stop a command that only shows results."""
    try:
        return project.settings()
    except UsageError:
        if is_needed:
            raise
        return {}


@contextmanager
def _site_lock(project: Project, out: Path) -> Iterator[None]:
    """Wait until no other process is building in `out`, and keep others out during the block.

    If `.evalstand` cannot be written, a folder outside it is built with no lock.
    """
    from filelock import FileLock

    with ExitStack() as held:
        try:
            project.make_home()
            held.enter_context(FileLock(project.home / "live" / f"site-{digest(os.fsencode(out))[:12]}.lock"))
        except OSError:
            if out.is_relative_to(project.home):
                raise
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
