"""Score text: whether it is equal, equal in normal form, contains the expected value, or matches a pattern.

The normal form is also defined here. It is text without its case, its spacing, or the punctuation around its words.
"""

import re
import reprlib
from itertools import repeat
from typing import Any, overload
from unicodedata import category, normalize

from evalstand.authoring.scoring import Scorer
from evalstand.base.errors import UsageError
from evalstand.base.reasoning import answer_of
from evalstand.models import Score
from evalstand.scorers.model_objects import SPELLINGS, Spelling, is_model, is_parsed_from, unwrapped
from evalstand.scorers.reasons import NO_EXPECTED, failure, list_hint, shortened, unusable_expected

__all__ = ["contains", "exact", "normalised_exact", "regex_match"]

# The default of an argument for which None is a real value.
_ABSENT: Any = object()

# Thai, Japanese and Chinese put no spaces between words, so each of their characters stands alone.
_UNSPACED_SCRIPTS = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"""(?x)
      (?: (?<![\w.]) -? \.? (?=\d) )?                  # a number's sign and leading point: -42, .5
      (?: [^\W{_UNSPACED_SCRIPTS}]                     # a letter or a digit
        | [\u0300-\u036f\u0900-\u0963\u0966-\u0dff]    # combining accents and Indic vowel signs, which \w leaves out
        | (?<=\d) [.,/^] (?=\d)                        # a separator inside a number: 42.5, 1,420, 5/8
      )++
    | \S                                               # any other character is a word by itself
"""


def exact(output: Any, expected: Any) -> Score:
    """Pass when `output == expected`. An array is compared as the list of its items, and a model as its JSON.

    With no expected value, an output fails, and no output is an errored score, since None would equal None.
    """
    if expected is None:
        if output is None:
            return unusable_expected("exact", expected, "a value to compare with")
        return failure("exact", NO_EXPECTED)
    try:
        same = output == expected
    except ValueError:  # arrays of different shapes, or arrays inside containers
        same = _without_arrays(output) == _without_arrays(expected)
    if type(same) is not bool and getattr(same, "shape", None):  # `==` compared an array item by item
        same = _without_arrays(output) == _without_arrays(expected)
    if same or _is_same_inside(output, expected):
        return Score("exact", 1.0, passed=True)
    return Score("exact", 0.0, passed=False, metadata=list_hint("exact", output, expected))


def _is_same_inside(output: Any, expected: Any) -> bool:
    """Tell whether the answer after some reasoning, or the data of a pydantic model, equals the other side."""
    if isinstance(output, str) and isinstance(expected, str):
        return bool(answer_of(output, expected) == expected)
    for model, data in ((output, expected), (expected, output)):
        if isinstance(data, dict | list) and is_model(model):
            return any(_stands_for(model, data, spelling) for spelling in SPELLINGS)
    return False


def _stands_for(value: Any, data: Any, spelling: Spelling) -> bool:
    """Tell whether a model, or a value inside one, equals some data or is what that data parses to."""
    value, data = unwrapped(value, spelling), unwrapped(data, spelling)
    if isinstance(value, dict) and isinstance(data, dict):
        return value.keys() == data.keys() and all(_stands_for(value[key], data[key], spelling) for key in data)
    if isinstance(value, list) and isinstance(data, list):
        return len(value) == len(data) and all(map(_stands_for, value, data, repeat(spelling)))
    return bool(value == data) or is_parsed_from(value, data)


def _without_arrays(value: Any) -> Any:
    """Return a copy in which each array, at any depth, is a list."""
    if isinstance(value, dict):
        return {key: _without_arrays(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_arrays(item) for item in value]
    if isinstance(value, tuple):
        return tuple(_without_arrays(item) for item in value)
    return value.tolist() if hasattr(value, "tolist") else value


def normalised_exact(output: Any, expected: Any) -> Score:
    """Pass when the two are equal apart from case, spacing and the punctuation around words."""
    given, wanted = normal_forms(answer_of(output, expected), expected)
    if not wanted:
        return unusable_expected("normalised_exact", expected, "some text to compare with")
    same = given == wanted
    metadata = {"normalised_output": shortened(given)}
    if not same:
        metadata |= list_hint("normalised_exact", output, expected)
    return Score("normalised_exact", float(same), passed=same, metadata=metadata)


@overload
def contains(output: Any, expected: Any, *, words: bool = False) -> Score: ...
@overload
def contains(*, words: bool = False) -> Scorer: ...
def contains(output: Any = _ABSENT, expected: Any = _ABSENT, *, words: bool = False) -> Score | Scorer:
    """Pass when the normal form of expected is within the output's; with `words`, only as whole words.

    An empty or missing expected value fails. Given no output, as in `scorers=[contains(words=True)]`, this makes
    a scorer.
    """
    if output is _ABSENT and expected is _ABSENT:

        def contains(output: Any, expected: Any) -> Score:
            return _score_containment(output, expected, words)

        return contains
    if output is _ABSENT or expected is _ABSENT:
        only_argument = expected if output is _ABSENT else output
        raise UsageError(
            f"contains was given only {reprlib.repr(only_argument)}, but it looks for each case's expected value. "
            "Write scorers=[contains], or use regex_match(...) to look for fixed text."
        )
    return _score_containment(output, expected, words)


def _score_containment(output: Any, expected: Any, words: bool) -> Score:
    """Do the work of `contains`, in whichever way it was called."""
    wanted = normal_form(expected)
    if not wanted:
        return failure("contains", NO_EXPECTED if expected is None else "The expected value has no words to look for.")
    answer = answer_of(output, expected)
    given = normal_form(answer)
    if wanted not in given:
        if answer is not output and wanted in normal_form(output):
            return failure("contains", f"{shortened(wanted, 60)!r} appears only in the reasoning.")
        return Score("contains", 0.0, passed=False, metadata=list_hint("contains", output, expected))
    if words and _spaced_words(wanted) not in _spaced_words(given):
        return failure("contains", f"{shortened(wanted, 60)!r} appears only inside a longer word or number.")
    return Score("contains", 1.0, passed=True)


def _spaced_words(text: str) -> str:
    """Put a space on both sides of each word, so that one such text is within another only as whole words."""
    return " " + " ".join(re.findall(_WORD, text)) + " "


def regex_match(pattern: str | re.Pattern[str], *, full: bool = False) -> Scorer:
    """Make a scorer that passes when the pattern is found in the output, or with `full` matches all of it."""
    source = getattr(pattern, "pattern", pattern)
    if not isinstance(source, str):
        raise UsageError(f"regex_match needs a pattern as text, such as r'\\d+', not {reprlib.repr(pattern)}.")
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise UsageError(
            f"regex_match cannot use the pattern {pattern!r}: {error}. Fix it, or pass plain text through re.escape()."
        ) from None
    find = compiled.fullmatch if full else compiled.search
    unescaped = re.sub(r"[\\?]", "", source)  # a pattern that names a mark of reasoning is shown the whole output

    def regex_match(output: Any, expected: Any = None) -> Score:
        if output is None:
            return failure("regex_match", "The task returned nothing.", pattern=compiled.pattern, full=full)
        found = find(answer_of(text_of(output), unescaped)) is not None
        return Score("regex_match", float(found), passed=found, metadata={"pattern": compiled.pattern, "full": full})

    return regex_match


# The normal form

# In ASCII, the rest of Unicode's punctuation is Markdown, a sign or part of a name: `**`, `-5`, `50%`, `C#`.
_ASCII_PUNCTUATION = "!\"'(),.:;<>?[]`{}"
_SIGNS_AMONG_PUNCTUATION = "‰‱٪′‵§¶٫"
# Characters that are typed for one another, and those that cannot be seen.
_TWINS = str.maketrans(
    "‘’‚‛ʼ´“”„‟‐‑‒−⁄∕—―",
    "''''''" + '""""' + "----//  ",
    "\u00ad\u200b\u200e\u200f\u2060\ufeff",
)
_LONG_TEXT = 10_000
# 256 characters and then the rest of the word, so that a letter is not cut from its accents.
_PIECE = r"(?s).{1,256}\S{0,256}"


def text_of(value: Any) -> str:
    """Return any output as text. None is empty, and bytes are read as UTF-8."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def normal_form(value: Any) -> str:
    """Return a value's words, case-folded and trimmed of punctuation, with one space between them."""
    text, punctuation = _folded(value), _ASCII_PUNCTUATION
    if not text.isascii():
        punctuation += "".join(filter(_is_other_punctuation, set(text)))
        # In a script without spaces, punctuation is what parts the words.
        marks = rf"[^\w\s{_UNSPACED_SCRIPTS}]|・"
        text = re.sub(
            rf"(?<=[{_UNSPACED_SCRIPTS}])(?:{marks})|(?:{marks})(?=[{_UNSPACED_SCRIPTS}])",
            lambda mark: _set_apart(mark) if mark[0] in punctuation else mark[0],
            text,
        )
    words = (word if word.isalnum() else _trimmed(word, punctuation) for word in text.split())
    return " ".join(filter(None, words)).replace("–", "-")


def _is_other_punctuation(character: str) -> bool:
    return not character.isascii() and category(character)[0] == "P" and character not in _SIGNS_AMONG_PUNCTUATION


def _set_apart(mark: re.Match[str]) -> str:
    """Put a space after a mark, or before one that may belong to the number after it, as in `.5` and `<5`."""
    return f" {mark[0]}" if mark.string[mark.end() : mark.end() + 1].isdigit() else f"{mark[0]} "


def normal_forms(output: Any, expected: Any) -> tuple[str, str]:
    """Return both arguments, ready to compare.

    Where punctuation is all that is expected, it is kept, so that `?` is not `!`.
    """
    wanted = normal_form(expected)
    if wanted:
        return normal_form(output), wanted
    return " ".join(_folded(output).split()), " ".join(_folded(expected).split())


def with_plain_numbers(text: str) -> str:
    """Write `10²` as `10^2` and `2½` as `2 1⁄2`. Unicode's own folding would make 102 and 21⁄2 of them."""
    text = re.sub(r"(?<=\d)[⁺⁻]?[⁰¹²³⁴-⁹]++", lambda power: "^" + normalize("NFKC", power[0]), text)
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
    return re.sub(r"[¼-¾⅐-⅞]", lambda fraction: normalize("NFKC", fraction[0]), text)


def _folded(value: Any) -> str:
    """Return a value's text in Unicode NFKC and case-folded, with one spelling for each set of twins."""
    text = text_of(value)
    if not text.isascii():
        text = with_plain_numbers(text).translate(_TWINS)
        # normalize() is quadratic in a run of combining marks, so long text goes through it in pieces.
        pieces = re.findall(_PIECE, text) if len(text) > _LONG_TEXT else [text]
        text = "".join(normalize("NFKC", piece) for piece in pieces).translate(_TWINS)
    return text.casefold()


def _trimmed(word: str, punctuation: str) -> str:
    """Strip the punctuation around a word, except what changes its meaning: `.5`, `–5`, `<5`, `!=`."""
    core = word.strip(punctuation)
    if len(core) == len(word):
        return word
    if not core:
        return word if word == "–" else _comparison_signs(word)  # a lone dash is the twin of a hyphen
    before, _, after = word.partition(core)

    if core[0].isdigit() and before.endswith(".") and not before.endswith(".."):  # a decimal point, not an ellipsis
        before, core = before[:-1], "." + core
    if before.endswith("–") and (core[0].isdigit() or core[0] in ".$€£¥"):  # a dash that stands for a minus sign
        core = "-" + core
    elif before.endswith("!") and core[0] == "=":
        core = "!" + core

    # `<` and `>` are brackets around a word or next to a letter. Anywhere else they compare.
    if "<" in before and ">" in after:
        return core
    leading = "" if core[0].isalpha() else _comparison_signs(before)
    trailing = "" if core[-1].isalpha() else _comparison_signs(after)
    return leading + core + trailing


def _comparison_signs(punctuation: str) -> str:
    return "".join([mark for mark in punctuation if mark in "<>"])
