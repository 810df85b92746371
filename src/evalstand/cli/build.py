"""`evalstand build`: the Record to a report folder, or to one file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from evalstand.base.files import shown
from evalstand.cli.common import Invocation, command
from evalstand.cli.sample import choice_of, sample_options, scores_only_option, templates_option
from evalstand.report import formatting as fmt
from evalstand.site.build import build as build_site
from evalstand.site.builder import Built
from evalstand.site.limits import limit_warnings, megabytes, sizes_of

_PATH = click.Path(path_type=Path)


@command("evalstand build --out report --run latest")
@click.option("--out", type=_PATH, metavar="DIR", help="The folder. [default: .evalstand/site]")
@click.option("--single-file", type=_PATH, metavar="FILE", help="Write the whole report as one HTML file.")
@sample_options
@templates_option
@scores_only_option
@click.option("--explain", is_flag=True, help="Say why each target was rebuilt.")
def build(invocation: Invocation, out: Path | None, single_file: Path | None, explain: bool, **given: Any) -> None:
    """Build the report: a folder of HTML and JSON that opens from disk. Only what has changed is rebuilt."""
    build_and_tell(invocation, given, out, single_file, explain=explain)


def build_and_tell(
    invocation: Invocation,
    given: dict[str, Any],
    out: Path | None,
    single_file: Path | None = None,
    *,
    explain: bool = False,
) -> None:
    project, catalog = invocation.project, invocation.catalog()
    choice = choice_of(invocation, catalog, given)
    folder = out.resolve() if out else choice.working_folder(project) if single_file else project.site
    if single_file:
        from evalstand.site.single_file import require_writable, write_single_file

        require_writable(single_file)
    built = build_site(project, catalog, folder, choice)
    built.warnings += catalog.warnings()
    if not catalog.published and not choice.run_ids:
        start = invocation.command_line("run")
        built.warnings.append(f"No Run has completed yet, so the report is empty. Start with: {start}")
    if built.written and not single_file:
        built.warnings += limit_warnings(sizes_of(folder))
    invocation.warn(built.warnings)
    lines = [f"{name}: {reason}" for name, reason in built.reasons.items()] if explain else []
    lines += [f"removed {path}" for path in built.removed] if explain else []
    if single_file:
        write_single_file(folder, single_file)
        lines.append(f"Wrote {shown(single_file)}, {megabytes(single_file.stat().st_size)}.")
    else:
        lines.append(_work_done(built, folder))
    invocation.say([*map(fmt.visible, lines), f"Open {(single_file or folder / 'index.html').absolute().as_uri()}"])
    invocation.emit({"out": str(single_file.absolute() if single_file else folder), **asdict(built)})


def _work_done(built: Built, folder: Path) -> str:
    if not built.reasons and not built.removed:
        return f"{shown(folder)} is up to date."
    removed = f", {len(built.removed):,} removed" if built.removed else ""
    done = f"Rebuilt {len(built.reasons):,} of {built.targets:,} targets"
    return f"{done}: {fmt.plural(len(built.written), 'file')} written{removed}."
