"""Building a site: choosing its Runs, and running its targets with one writer at a time."""

import gc
import os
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
from evalstand.site.builder import Builder, Built, MustWrite
from evalstand.site.choice import Choice, Stage, own_paths
from evalstand.site.digests import Digests


def build(
    project: Project, catalog: Catalog, out: Path, choice: Choice, last: Stage = Stage.HTML, *, is_shared: bool = True
) -> Built:
    """The site of the named Runs, or else of the current Sample and all history, of some Experiments or all.

    A folder that no other process knows of is not `is_shared`, and needs no lock.
    """
    if out.is_relative_to(project.record):
        raise UsageError(f"{shown(out)} is inside the Record. Give --out a folder outside it.")
    if choice.pool and choice.run_ids:
        raise UsageError("--pool is about the current results, and --run takes Runs whole. Give one of them.")
    names = expand_experiments(choice.experiments, (run.header.name for run in catalog.sealed.values()))
    if choice.run_ids:
        runs = [run for run in catalog.sealed.values() if run.id in choice.run_ids]
    else:
        runs = [run for run in catalog.sealed.values() if not names or run.header.name in names]
    chosen = None if choice.run_ids or last < Stage.SAMPLE else current_runs(catalog, project, names, pool=choice.pool)
    settings = project.settings() | choice.options() if last >= Stage.CUSTOM else {}
    report = _own(project, settings.get("report"), "report", is_folder=False)
    templates = _own(project, settings.get("templates"), "templates", is_folder=True)
    digests = Digests(project.cache / "digests.json")

    def attempt(*, may_write: bool) -> Built:
        builder = Builder(out, digests, choice.options(), may_write=may_write)
        custom = targets.CustomStage()
        with SlotReader(catalog) as slots:
            reader = FactReader(slots, with_slices=True)
            graph = targets.Graph(builder, reader, digests, runs, scores_only=choice.scores_only)
            run_files = targets.runs_stage(graph)
            if last >= Stage.SAMPLE:
                sample = targets.sample_stage(graph, chosen)
            if last >= Stage.CUSTOM:
                custom = targets.custom_stage(graph, sample, project, settings.get("notes", ()), report)
            if last >= Stage.HTML:
                targets.html_stage(graph, run_files, sample, custom, templates)
            builder.keep(tuple(f"{stage.name.lower()}: " for stage in Stage if stage > last))
        builder.built.warnings = custom.warnings
        builder.built.watched = [*(chosen.watched if chosen else ()), *own_paths(project, settings), *custom.watched]
        return builder.publish()

    thresholds = gc.get_threshold()
    gc.set_threshold(100_000, *thresholds[1:])  # a shard is many small containers, and none is in a cycle
    try:
        try:
            built = attempt(may_write=not is_shared)  # taking the lock would itself write a file
        except MustWrite:
            from filelock import FileLock

            project.make_home()
            with FileLock(project.home / "live" / f"site-{digest(os.fsencode(out))[:12]}.lock"):
                built = attempt(may_write=True)
    except OSError as error:
        place = shown(error.filename or out)
        raise UsageError(
            f"The report cannot be written: {error.strerror} ({place}). The last one is as it was."
        ) from None
    finally:
        gc.set_threshold(*thresholds)
    if is_shared and project.home.is_dir():
        digests.save()
    return built


def _own(project: Project, name: str | None, what: str, *, is_folder: bool) -> Path | None:
    if name is None:
        return None
    path = Path(os.path.normpath(project.root / name))
    if not (path.is_dir() if is_folder else path.is_file()):
        raise UsageError(
            f"There is no {'folder' if is_folder else 'file'} {shown(path)}. "
            f"Correct --{what}, or the setting {what} in pyproject.toml, which starts from the project's root."
        )
    return path
