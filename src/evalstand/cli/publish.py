"""`evalstand publish`: the report to a GitHub Pages branch."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.cli.common import PATH, Invocation, command, yes_option
from evalstand.cli.site_options import (
    SiteFlags,
    sample_options,
    scores_only_option,
    storage_options,
    templates_option,
    with_sources_option,
)
from evalstand.report import formatting as fmt
from evalstand.report import paths
from evalstand.site.build import BuildOptions, build
from evalstand.site.builder import read_manifest
from evalstand.site.images import SiteImages, images_of
from evalstand.site.publishing import PagesBranch, limit_warnings, megabytes, sizes_of
from evalstand.site.reading import Site


@command("evalstand publish --prefix pr-12 --scores-only")
@click.option("--remote", default="origin", metavar="NAME", help="A remote's name or URL. [default: origin]")
@click.option("--branch", default="gh-pages", metavar="NAME", help="The branch to push to. [default: gh-pages]")
@click.option("--prefix", default="", metavar="DIR", help="A folder of the branch, such as a pull request's preview.")
@click.option("--remove", is_flag=True, help="Take the report off the branch instead.")
@click.option("--site", type=PATH, metavar="DIR", help="Publish this built report as it is.")
@sample_options
@templates_option
@scores_only_option
@with_sources_option
@storage_options
@yes_option
def publish(
    invocation: Invocation,
    remote: str,
    branch: str,
    prefix: str,
    remove: bool,
    site: Path | None,
    yes: bool,
    **flags: Any,
) -> None:
    """Build the report, commit it to a branch and push that. The branch's other folders and files stay.

    With no option that chooses what is in it, the report has the options of the last `evalstand build`.
    """
    pages = PagesBranch(invocation.project.root, remote, branch, prefix)
    place = f"the folder {prefix} of {pages}" if prefix else str(pages)
    site_flags = SiteFlags(**flags)
    if remove and (site or site_flags != SiteFlags()):
        raise UsageError("--remove takes no option that chooses what is in the report.")
    if site and site_flags != SiteFlags():
        raise UsageError("--site takes no option that chooses what is in the report.")

    address = None
    if remove:
        notice = f"The report will be removed from {place}. The branch's history still has it."
        invocation.agree(notice, "Remove", yes=yes)
        changed, commit = pages.replace(None, {})
        invocation.say([f"Removed the report from {place}." if changed else f"There is no report in {place}."])
    else:
        folder = site.resolve() if site else _build_for_publishing(invocation, site_flags)
        if not read_manifest(folder).targets or not (folder / paths.OVERVIEW).is_file():
            raise UsageError(f"{shown(folder)} is not a report. Name a folder that `evalstand build` made.")
        images = images_of(folder, invocation.project.site)
        invocation.warn(images.warnings)
        if not BuildOptions.of_site(folder).scores_only and pages.holds_scores_only():
            widening = (
                f"The report in {place} holds scores only. This one widens what is public to every input and output. "
                "To keep them out, publish with --scores-only."
            )
            invocation.warn([widening])
        invocation.agree(_notice(invocation, folder, images, place), "Publish", yes=yes)
        changed, commit = pages.replace(folder, images.added)
        invocation.say([f"Published to {place}." if changed else f"That report is already in {place}."])
        address = pages.address()
        if address:
            invocation.say([f"Once GitHub Pages serves that branch, it is at {address}"])
    invocation.emit({"branch": branch, "prefix": prefix, "commit": commit, "changed": changed, "url": address})


def _build_for_publishing(invocation: Invocation, flags: SiteFlags) -> Path:
    """Build the report, and return its folder."""
    project, catalog = invocation.project, invocation.catalog()
    choice = flags.resolve(invocation, catalog)
    last = BuildOptions.of_site(project.site)
    if not catalog.published and not choice.run_ids:
        raise UsageError(
            f"No Run has completed, so there is nothing to publish. Start with: {invocation.command_line('run')}"
        )
    # Someone who built the report without its texts, or with fewer Runs, must not publish more by leaving out a flag.
    # Sources go only when this command is asked for them.
    if replace(choice, with_sources=False).chooses_content:
        choice = replace(choice, scores_only=choice.scores_only or last.scores_only)
    else:
        choice = replace(last, with_sources=choice.with_sources, compact=choice.compact, keep=choice.keep)
    choice = choice.stored_like(last)
    folder = project.site if choice.as_json() == last.as_json() else choice.working_folder(project)
    invocation.warn(build(project, catalog, folder, choice).warnings + catalog.warnings())
    return folder


def _notice(invocation: Invocation, site: Path, images: SiteImages, place: str) -> str:
    """Return the sentences that say what is about to become public."""
    sizes = sizes_of(site)
    invocation.warn(limit_warnings(sizes))
    runs = sum(path.startswith("runs/") and path.endswith(".html") for path in sizes)
    history = Site(site).history()
    cancelled = f", {runs - history['count']:,} of them cancelled" if runs > history["count"] else ""
    if BuildOptions.of_site(site).scores_only:
        held = "scores, costs, case ids, the names of scorers and checks, descriptions and notes, "
        held += "but no input, output, trace, log or error text"
    else:
        held = "every prompt, input, expected value, output, trace, log and error"
    comparisons = [Path(path).stem for path in sizes if path == paths.comparison_json(Path(path).stem)]
    if any("diff" in each for key in comparisons for each in Site(site).comparison(key)["changed"].get("sources", ())):
        held += ", and the diffs of prompts and code"
    listed = f"So will {fmt.plural(len(images.files), 'image')}: {', '.join(images.files)}. " if images.files else ""
    return (
        f"{fmt.plural(runs, 'Run')} ({megabytes(sum(sizes.values()))}{cancelled}) will go to {place}, with {held}. "
        f"{listed}GitHub Pages makes that public, even for most private repositories."
    )
