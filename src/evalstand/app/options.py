"""The options of a Batch: their types, their flags and their checks.

`RunOptions` is the one table. Each field carries the `Flag` that spells it, from which the commands and the pytest
plugin read their values. To add an option, add a field, and use it in `batch.py` or pass it on in `request`.
`pytest_plugin.py` also lists the flags' bare names, since it may not import this module to learn them.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args, get_origin

from evalstand.base import options as checks
from evalstand.base.classes import quick_dataclass
from evalstand.base.errors import UsageError
from evalstand.base.files import require_file_path
from evalstand.base.options import Thresholds
from evalstand.base.project import Project

if TYPE_CHECKING:  # all slow to import, and not needed by every caller
    import click

    from evalstand.runner.request import BatchRequest, Shard

_Function = Callable[..., int]
_LONGEST_SEED = 18  # digits, so that the Record can hold it


@quick_dataclass(frozen=True)
class Flag:
    """How an option is written on a command line, and how its value is read and checked."""

    spelling: str  # such as "-q --quiet", or "--offline/--online" for a switch with an opposite
    help: str | None  # None hides the flag
    metavar: str | None = None
    kind: Literal["text", "count", "number", "file", "switch"] = "text"
    choices: tuple[str, ...] = ()
    multiple: bool = False
    parse: Callable[[Any], object] | None = None  # from what Click gives to the field's type
    check: Callable[[Any, str], object] | None = None  # given the value, and what to call it in an error
    rescore: bool = False  # whether `rescore` has it as well as `run`

    @property
    def long_names(self) -> list[str]:
        """The spellings that start with `--`, without it."""
        words = self.spelling.replace("/", " ").split()
        return [word.removeprefix("--") for word in words if word.startswith("--")]

    def click_decorator(self, name: str) -> Callable[[_Function], _Function]:
        """Return the decorator that adds this flag to a Click command, whose function gets its value as `name`."""
        import click

        words = [*self.spelling.split(), name]
        if "/" in self.spelling:
            return click.option(*words, default=None, help=self.help)
        if self.kind == "switch":
            return click.option(*words, is_flag=True, help=self.help, hidden=self.help is None)
        return click.option(
            *words, type=self._click_type(), metavar=self.metavar, multiple=self.multiple, help=self.help
        )

    def convert(self, texts: Sequence[str]) -> object:
        """Read the values that were given to this flag elsewhere as Click does, with its message for a bad one."""
        import click

        option = click.Option(self.spelling.split(), type=self._click_type(), multiple=self.multiple)
        context = click.Context(click.Command("run"))
        try:
            return option.type_cast_value(context, texts if self.multiple else texts[-1])
        except click.ClickException as error:
            raise UsageError(error.format_message()) from None

    def _click_type(self) -> "click.ParamType[Any]":
        """Return the type that Click converts and checks the flag's text with."""
        import click

        if self.choices:
            return click.Choice(self.choices)
        if self.kind == "count":
            return click.INT  # its range is left to `check`
        if self.kind == "file":
            return click.Path(dir_okay=False, path_type=Path)
        return click.FLOAT if self.kind == "number" else click.STRING


def _parse_shard(text: str) -> "Shard":
    from evalstand.runner.request import Shard

    return Shard.parse(text)


def _parse_cluster(text: str) -> str | int:
    """Return a scheduler's address, or for `local:N` the number of processes."""
    host, _, number = text.rpartition(":")
    if not host or not number.isdecimal() or not 0 < int(number) < 2**16:
        raise UsageError(
            f"--cluster {text!r} is neither a Dask scheduler's address, such as tcp://10.0.0.5:8786, "
            "nor a number of processes on this machine, such as local:4."
        )
    return int(number) if host == "local" else text


def _parse_seed(text: str) -> int:
    if not text.isdecimal() or len(text) > _LONGEST_SEED:
        raise UsageError(f"--seed {text!r} must be a whole number from 0 up, of at most {_LONGEST_SEED} digits.")
    return int(text)


def _parse_thresholds(texts: Sequence[str]) -> Thresholds | None:
    """Read each `[NAME=]MEAN`. A mean with no name has the key ""."""
    limits = {}
    for text in texts:
        name, _, number = text.rpartition("=")
        try:
            limits[name.strip()] = float(number)
        except ValueError:
            raise UsageError(
                f"--threshold {text!r} is neither a number such as 0.8 nor a pair such as exact=0.8."
            ) from None
    return limits or None


def _refuse_gates_on_change(gates: Sequence[str]) -> None:
    from evalstand.base.gate_syntax import parse_gate

    for text in gates:
        if parse_gate(text).is_delta:
            raise UsageError(f"--gate {text!r} limits a change, so it needs --baseline, such as --baseline latest.")


def _check_output_file(file: Path, label: str) -> None:
    """Refuse a path that cannot be a file, before any work is paid for."""
    require_file_path(file)


def _check_report_file(file: Path, label: str) -> None:
    """Refuse a file that the report must not overwrite, before any work is paid for."""
    from evalstand.site.single_file import require_writable

    require_writable(file)


@quick_dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Everything that a caller may ask of a Batch. Making one checks it, and raises UsageError for a mistake.

    None leaves a value to the Experiment, the Eval or the settings. The fields are in the order of `--help`.
    """

    project: Project
    targets: tuple[str, ...] = ()  # each PATH[::CASE]; none means the current folder

    # What to run.
    experiments: Annotated[
        tuple[str, ...], Flag("-e --experiment", "Only these Experiments (globs too).", "NAME", multiple=True)
    ] = ()
    evals: Annotated[tuple[str, ...], Flag("--eval", "Only these Evals (globs too).", "NAME", multiple=True)] = ()
    keywords: Annotated[
        str | None, Flag("-k", "Only cases whose id or Eval name fits: words with and, or, not.", "EXPR")
    ] = None
    limit: Annotated[
        int | None,
        Flag("--limit", "Only the first N selected cases of each Eval.", "N", kind="count", check=checks.whole_number),
    ] = None
    repeat: Annotated[
        int | None, Flag("--repeat", "Execute each case N times.", "N", kind="count", check=checks.whole_number)
    ] = None
    until_decided: Annotated[
        bool,
        Flag(
            "--until-decided", "Stop an Experiment once it is surely worse, or differs from --baseline.", kind="switch"
        ),
    ] = False
    seed: Annotated[
        int | None,
        Flag("--seed", "With --until-decided, another order of the cases. [default: 0]", "N", parse=_parse_seed),
    ] = None

    # What to reuse and to keep.
    resume: Annotated[
        bool, Flag("--resume", "Reuse the results that are still current, and execute the rest.", kind="switch")
    ] = False
    rerun: Annotated[
        Literal["failed", "all"] | None,
        Flag("--rerun", "Execute the failed cases, or all, again with new model replies.", choices=("failed", "all")),
    ] = None
    dry: Annotated[bool, Flag("--dry", "Say what would be executed and why. Nothing is written.", kind="switch")] = (
        False
    )
    store: Annotated[bool, Flag("--no-store", "Keep nothing in the Record.", kind="switch", parse=operator.not_)] = True

    # Where to execute, and within what limits.
    timeout: Annotated[
        float | None,
        Flag("--timeout", "The longest that a task may take.", "SECONDS", kind="number", check=checks.seconds),
    ] = None
    scorer_timeout: Annotated[
        float | None,
        Flag(
            "--scorer-timeout",
            "The longest that each scorer may take.",
            "SECONDS",
            kind="number",
            check=checks.seconds,
            rescore=True,
        ),
    ] = None
    shard: Annotated[
        "Shard | None",
        Flag("--shard", "Only the Ith of N stable shares of the cases, as in a CI matrix.", "I/N", parse=_parse_shard),
    ] = None
    cluster: Annotated[
        str | int | None,
        Flag(
            "--cluster", "Execute on a Dask cluster, or in N processes here.", "ADDRESS|local:N", parse=_parse_cluster
        ),
    ] = None
    cluster_env: Annotated[
        tuple[str, ...],
        Flag("--cluster-env", "Send this variable, such as a key, to the workers.", "NAME", multiple=True),
    ] = ()
    concurrency: Annotated[
        int | None,
        Flag(
            "--concurrency",
            "Cases in flight at once. [default: 8]",
            "N",
            kind="count",
            check=checks.whole_number,
            rescore=True,
        ),
    ] = None
    parallel: Annotated[
        bool | None,
        Flag("--parallel/--no-parallel", "Run the Experiments at the same time.", kind="switch"),
    ] = None

    # Model calls.
    budget: Annotated[
        float | None,
        Flag(
            "--budget",
            "Start no more cases once this is spent.",
            "USD",
            kind="number",
            check=checks.dollars,
            rescore=True,
        ),
    ] = None
    use_cache: Annotated[
        bool,
        Flag(
            "--no-cache",
            "Neither read nor write the cache of model calls.",
            kind="switch",
            parse=operator.not_,
            rescore=True,
        ),
    ] = True
    cassette: Annotated[
        Path | None,
        Flag("--cassette", "Keep model replies in this file, and replay them.", "FILE", kind="file", rescore=True),
    ] = None
    offline: Annotated[
        bool | None,
        Flag(
            "--offline/--online",
            "Make no request: a reply that is not stored is an error.",
            kind="switch",
            rescore=True,
        ),
    ] = None
    capture: Annotated[
        bool | None,
        Flag(
            "--capture/--no-capture",
            "Record, cache and limit the calls that go through an SDK too.",
            kind="switch",
            rescore=True,
        ),
    ] = None
    requests_per_minute: Annotated[
        float | None,
        Flag(
            "--requests-per-minute",
            "The most model calls a minute to each provider.",
            "N",
            kind="number",
            check=checks.above_zero,
            rescore=True,
        ),
    ] = None

    # Gates.
    threshold: Annotated[
        Thresholds | None,
        Flag(
            "--threshold",
            "Pass if the mean score reaches this (0 to 1).",
            "[NAME=]MEAN",
            multiple=True,
            parse=_parse_thresholds,
            check=checks.thresholds,
            rescore=True,
        ),
    ] = None
    gates: Annotated[
        tuple[str, ...],
        Flag(
            "--gate",
            "Pass only if this holds, as in 'recall>=0.8'.",
            "EXPR",
            multiple=True,
            parse=lambda texts: checks.gates(texts, "--gate"),
            rescore=True,
        ),
    ] = ()
    baseline: Annotated[
        str | None,
        Flag("--baseline", "Fail if the results are worse than these.", "RUN|EXPERIMENT|git:REF", rescore=True),
    ] = None
    max_drop: Annotated[
        float | None,
        Flag(
            "--max-drop",
            "With --baseline, also fail on a drop over this (0 to 1).",
            "SHARE",
            kind="number",
            rescore=True,
        ),
    ] = None
    fail_on_error: Annotated[
        bool, Flag("--fail-on-error", "Exit with 2 if a task or a scorer raised.", kind="switch", rescore=True)
    ] = False

    # Output. The paths are made absolute, since a task may change the current folder.
    note: Annotated[
        str | None,
        Flag("-m --note", "Label these Runs, as in -m 'shorter prompt'.", "TEXT", check=checks.text, rescore=True),
    ] = None
    with_sources: Annotated[
        bool, Flag("--with-sources", "Put the diffs of prompts and code into --html.", kind="switch", rescore=True)
    ] = False
    junit: Annotated[
        Path | None,
        Flag(
            "--junit",
            "Write the cases and the gates as JUnit XML.",
            "FILE",
            kind="file",
            parse=Path.absolute,
            check=_check_output_file,
            rescore=True,
        ),
    ] = None
    html: Annotated[
        Path | None,
        Flag(
            "--html",
            "Write the report of these Runs as one file.",
            "FILE",
            kind="file",
            parse=Path.absolute,
            check=_check_report_file,
            rescore=True,
        ),
    ] = None
    output: Annotated[
        Literal["terminal", "markdown"],
        Flag("--output", "How to print the summary.", choices=("terminal", "markdown"), rescore=True),
    ] = "terminal"
    quiet: Annotated[bool, Flag("-q --quiet", "Print only the figures and the gates.", kind="switch", rescore=True)] = (
        False
    )
    echo: Annotated[
        bool, Flag("-s", "Show what tasks print, as well as recording it.", kind="switch", rescore=True)
    ] = False

    # Nothing reads it. It is accepted so that scripts written for evalstand 1.0.2 still work.
    allow_dirty: Annotated[bool, Flag("--allow-dirty", None, kind="switch")] = False

    def __post_init__(self) -> None:
        """Check each value, and then the rules between them."""
        if self.max_drop is not None and not 0 <= self.max_drop <= 1:
            raise UsageError(f"--max-drop {self.max_drop:g} must be a share from 0 to 1 (0.02 for two points).")
        if self.max_drop is not None and self.baseline is None:
            raise UsageError(f"--max-drop {self.max_drop:g} needs --baseline, such as --baseline latest.")
        if self.gates and self.baseline is None:
            _refuse_gates_on_change(self.gates)
        for name, flag in FLAGS.items():
            checked(name, getattr(self, name), label=flag.spelling.split()[-1])
        if self.resume and self.rerun:
            raise UsageError(f"--resume and --rerun {self.rerun} reuse different results. Give one of them.")
        if not self.store and (self.resume or self.rerun == "failed"):
            reusing = "--resume" if self.resume else "--rerun failed"
            raise UsageError(f"{reusing} builds on the Runs in the Record, so it cannot be combined with --no-store.")
        if self.seed is not None and not self.until_decided:
            raise UsageError(f"--seed {self.seed} orders the cases for --until-decided, so it needs that too.")
        if self.until_decided and self.shard:
            raise UsageError("--until-decided needs all the cases in one order, so it cannot be combined with --shard.")
        if self.until_decided and self.rerun == "failed":
            raise UsageError("--rerun failed picks cases by their results, which would bias --until-decided. Give one.")
        if self.cluster_env and not self.cluster:
            raise UsageError(f"--cluster-env {self.cluster_env[0]} sends a variable to workers, so it needs --cluster.")

    @classmethod
    def from_flags(cls, project: Project, targets: Sequence[str], values: Mapping[str, object]) -> Self:
        """Make the options from the values that Click gave for some of `FLAGS`. This is where text becomes typed."""
        parsed: dict[str, Any] = {}
        for name, flag in FLAGS.items():
            value = values.get(name)
            if value is not None:
                parsed[name] = flag.parse(value) if flag.parse else value
        return cls(project=project, targets=tuple(targets), **parsed)

    def request(self) -> "BatchRequest":
        """Return the part that concerns the runner."""
        from evalstand.runner.request import BatchRequest

        return BatchRequest(
            targets=list(self.targets),
            experiments=list(self.experiments),
            evals=list(self.evals),
            keywords=self.keywords,
            limit=self.limit,
            repeat=self.repeat,
            concurrency=self.concurrency,
            parallel=self.parallel,
            timeout=self.timeout,
            scorer_timeout=self.scorer_timeout,
            threshold=self.threshold,
            gates=list(self.gates),
            budget=self.budget,
            resume=self.resume,
            rerun=self.rerun,
            use_cache=self.use_cache,
            cassette=self.cassette,
            offline=self.offline,
            capture=self.capture,
            requests_per_minute=self.requests_per_minute,
            note=self.note,
            echo=self.echo,
            outputs=[path for path in (self.junit, self.html) if path],
            shard=self.shard,
            cluster=self.cluster,
            cluster_env=list(self.cluster_env),
        )


# Each field's flag, by the field's name.
FLAGS: dict[str, Flag] = {
    field.name: get_args(field.type)[1] for field in fields(RunOptions) if get_origin(field.type) is Annotated
}


def checked(name: str, value: object, *, label: str | None = None) -> Any:
    """Apply a field's check to a value, and return the value in its plain type. Errors call it `label`, or `name`."""
    check = FLAGS[name].check
    if check is None or value is None:
        return value
    return check(value, label or name)
