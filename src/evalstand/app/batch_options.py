"""The options that `run` and `rescore` share: limits on execution, model calls, gates and output."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from evalstand.app.outcome import Ending
from evalstand.base import options
from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.runner.plan import Request
from evalstand.runner.shards import Shard

_Command = TypeVar("_Command", bound=Callable[..., Any])
COUNT = click.IntRange(min=1)
_FILE = click.Path(dir_okay=False, path_type=Path)

_OPTIONS = [
    click.option("--concurrency", type=COUNT, metavar="N", help="Cases in flight at once. [default: 8]"),
    click.option("--budget", type=float, metavar="USD", help="Start no more cases once this is spent."),
    click.option("--no-cache", is_flag=True, help="Neither read nor write the cache of model calls."),
    click.option("--cassette", type=_FILE, metavar="FILE", help="Keep model replies in this file, and replay them."),
    click.option("--offline/--online", default=None, help="Make no request: a reply that is not stored is an error."),
    click.option("--requests-per-minute", type=float, metavar="N", help="The most model calls to one endpoint."),
    click.option(
        "--threshold", multiple=True, metavar="[NAME=]MEAN", help="Pass if the mean score reaches this (0 to 1)."
    ),
    click.option("--baseline", metavar="RUN|EXPERIMENT|git:REF", help="Fail if the results are worse than these."),
    click.option(
        "--max-drop", type=float, metavar="SHARE", help="With --baseline, also fail on a larger drop (0 to 1)."
    ),
    click.option("--fail-on-error", is_flag=True, help="Exit with 2 if a task or a scorer raised."),
    click.option("--junit", type=_FILE, metavar="FILE", help="Write the cases and the gates as JUnit XML."),
    click.option("--html", type=_FILE, metavar="FILE", help="Write the report of these Runs as one file."),
    click.option(
        "--output", type=click.Choice(["terminal", "markdown"]), default="terminal", help="The summary's form."
    ),
    click.option("-q", "--quiet", is_flag=True, help="Print only the figures and the gates."),
    click.option("-s", "echo", is_flag=True, help="Show what tasks print, as well as recording it."),
]


def batch_options(function: _Command) -> _Command:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def interpret(project: Project, given: dict[str, Any]) -> tuple[Request, Ending]:
    """Check the options, and split them into the runner's and those of the Batch's end."""
    baseline, max_drop, baselines = given.pop("baseline"), given.pop("max_drop"), None
    if max_drop is not None and (baseline is None or not 0 <= max_drop <= 1):
        raise UsageError(f"--max-drop {max_drop:g} needs --baseline, and is a share from 0 to 1 (0.02 for two points).")
    if baseline is not None:
        from evalstand.cli.baselines import Baselines

        baselines = Baselines(project, baseline, max_drop)
    if given.get("shard") is not None:
        given["shard"] = Shard.parse(given["shard"])
    if given.get("cluster") is not None:
        given["cluster"] = _cluster(given["cluster"])
    ending = Ending(
        baselines,
        given.pop("fail_on_error"),
        (junit := given.pop("junit")) and junit.absolute(),
        (html := given.pop("html", None)) and html.absolute(),
        as_markdown=given.pop("output") == "markdown",
        quiet=given.pop("quiet"),
        is_stored=not given.pop("no_store", False),
        shard=given.get("shard"),
    )
    if ending.html:
        from evalstand.site.single_file import require_writable

        require_writable(ending.html)
    checks = {"timeout": options.seconds, "budget": options.dollars, "requests_per_minute": options.above_zero}
    for name, check in checks.items():
        if given.get(name) is not None:
            check(given[name], f"--{name.replace('_', '-')}")
    given |= {"threshold": _thresholds(given["threshold"]), "use_cache": not given.pop("no_cache")}
    given["capture"] = not given.pop("echo")
    request = Request(**given)
    if request.resume and request.rerun:
        raise UsageError(f"--resume and --rerun {request.rerun} carry different things. Give one of them.")
    if not ending.is_stored and (request.resume or request.rerun == "failed"):
        raise UsageError("Carrying adds references to the Record, so it cannot be combined with --no-store.")
    if request.cluster_env and not request.cluster:
        raise UsageError(f"--cluster-env {request.cluster_env[0]} sends a variable to workers, so it needs --cluster.")
    return request, ending


def _cluster(text: str) -> str | int:
    host, _, number = text.rpartition(":")
    if not host or not number.isdecimal() or not 0 < int(number) < 2**16:
        raise UsageError(
            f"--cluster {text!r} is neither a Dask scheduler's address, such as tcp://10.0.0.5:8786, "
            "nor a number of processes on this machine, such as local:4."
        )
    return int(number) if host == "local" else text


def _thresholds(texts: tuple[str, ...]) -> options.Thresholds | None:
    limits = {}
    for text in texts:
        name, _, number = text.rpartition("=")
        try:
            limits[name.strip()] = float(number)
        except ValueError:
            raise UsageError(
                f"--threshold {text!r} is neither a number such as 0.8 nor a pair such as exact=0.8."
            ) from None
    return options.thresholds(limits, "--threshold") if limits else None
