"""What a caller asks of a Batch: the options, and the two with a syntax of their own, `--shard` and `-k`."""

import re
from collections.abc import Callable
from dataclasses import field
from hashlib import blake2b
from pathlib import Path
from typing import Literal, NamedTuple, NoReturn, TypeAlias

from evalstand.base.classes import quick_dataclass
from evalstand.base.errors import UsageError
from evalstand.base.options import Thresholds

Rerun = Literal["failed", "all"]
Matcher: TypeAlias = Callable[[str], bool]

_DEEPEST_KEYWORDS = 100


class Shard(NamedTuple):
    """`--shard I/N`: one of N stable shares of the cases."""

    number: int  # from 1
    of: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """Return the shard that text such as `1/4` names."""
        found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise UsageError(f"--shard {text!r} must be I/N, with I from 1 to N: 1/4 is the first of four shards.")
        return cls(number=int(found[1]), of=int(found[2]))

    def has(self, eval_name: str, case_id: str) -> bool:
        """Return whether a case belongs to this shard.

        Only the names count, so that a new case moves no other, and a case's repeats and Experiments stay together.
        """
        digest = blake2b(f"{eval_name}\0{case_id}".encode(errors="surrogatepass"), digest_size=8).digest()
        return int.from_bytes(digest) % self.of == self.number - 1

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


@quick_dataclass(frozen=True)
class BatchRequest:
    """The options of one Batch. None leaves a value to the Experiment, the Eval or the project's settings."""

    # What to run.
    targets: list[str] = field(default_factory=list)  # each is PATH or PATH::CASE; none means the current folder
    experiments: list[str] = field(default_factory=list)  # names or globs
    evals: list[str] = field(default_factory=list)  # names or globs
    keywords: str | None = None  # the expression of `-k`
    limit: int | None = None
    shard: Shard | None = None
    repeat: int | None = None

    note: str | None = None  # recorded with each Run

    # Limits.
    concurrency: int | None = None
    timeout: float | None = None
    scorer_timeout: float | None = None
    threshold: Thresholds | None = None
    gates: list[str] = field(default_factory=list)
    budget: float | None = None
    parallel: bool | None = None  # whether Runs execute at the same time

    # Which recorded results to reuse.
    resume: bool = False
    rerun: Rerun | None = None
    may_carry: bool = True  # False executes every slot, whatever `resume`, `rerun` and the Experiment say

    # Model calls.
    use_cache: bool = True
    cassette: Path | None = None
    offline: bool | None = None
    capture: bool | None = None
    requests_per_minute: float | None = None

    # Where tasks run, and where their output goes.
    echo: bool = False  # show what tasks print, as well as recording it
    outputs: list[Path] = field(default_factory=list)  # the files that the caller will write once the Batch is over
    cluster: str | int | None = None  # a scheduler's address, or a number of workers on this machine
    cluster_env: list[str] = field(default_factory=list)  # the names of variables to send to the workers


def parse_keywords(expression: str) -> Matcher:
    """Return a test of text against a `-k` expression: substrings joined by `and`, `or` and `not`, with brackets.

    The test ignores upper and lower case.
    """
    matches = _KeywordParser(expression).parse()
    return lambda text: matches(text.casefold())


class _KeywordParser:
    """Parses `-k` by recursive descent. `not` binds tightest, then `and`, then `or`."""

    def __init__(self, expression: str) -> None:
        self._expression = expression
        self._tokens: list[str] = re.findall(r'"[^"]*"|[()]|[^\s()]+', expression)
        self._tokens.reverse()  # the next token is the last
        self._depth = 0

    def parse(self) -> Matcher:
        matches = self._any_of()
        if self._tokens:
            self._fail("'and' or 'or'")
        return matches

    def _any_of(self) -> Matcher:
        parts = [self._all_of()]
        while self._take("or"):
            parts.append(self._all_of())
        if len(parts) == 1:
            return parts[0]
        return lambda text: any(part(text) for part in parts)

    def _all_of(self) -> Matcher:
        parts = [self._term()]
        while self._take("and"):
            parts.append(self._term())
        if len(parts) == 1:
            return parts[0]
        return lambda text: all(part(text) for part in parts)

    def _term(self) -> Matcher:
        """Parse a negation, an expression in brackets, or a substring."""
        if self._take("not"):
            negated = self._nested(self._term)
            return lambda text: not negated(text)
        if self._take("("):
            inner = self._nested(self._any_of)
            if not self._take(")"):
                self._fail("')'")
            return inner
        if not self._tokens or self._tokens[-1] in ("and", "or", ")"):
            self._fail("some text")
        word = self._tokens.pop().strip('"').casefold()
        return lambda text: word in text

    def _nested(self, parse: Callable[[], Matcher]) -> Matcher:
        """Parse what a bracket or a `not` holds, as long as Python's stack has room for it."""
        self._depth += 1
        if self._depth > _DEEPEST_KEYWORDS:
            raise UsageError(f"-k has brackets or `not` nested more than {_DEEPEST_KEYWORDS} deep. Simplify it.")
        matches = parse()
        self._depth -= 1
        return matches

    def _take(self, token: str) -> bool:
        """Consume the next token if it is this one, and return whether it was."""
        if self._tokens and self._tokens[-1] == token:
            self._tokens.pop()
            return True
        return False

    def _fail(self, wanted: str) -> NoReturn:
        found = repr(self._tokens[-1]) if self._tokens else "the end"
        raise UsageError(
            f"-k {self._expression!r}: expected {wanted}, but found {found}. Write it like -k 'refund and not long', "
            "with double quotes around text that holds a space."
        )
