"""A verdict on the letter that an output picks in answer to a multiple-choice question."""

import re
from dataclasses import dataclass
from typing import Any

from evalstand.models import Score
from evalstand.scorers.reasons import failure, listed, unusable_expected
from evalstand.scorers.text import text_of

__all__ = ["multiple_choice"]

# An answer opens or closes a reply, so only this many characters are read at each end.
_END = 10_000
# How far around a letter its role is looked for.
_NEAR = 60

_LONE_LETTER = r"[\W_]*+([A-Za-z])[\W_]*+"
_LETTER = r"(?<![A-Za-zÀ-ɏ\d\\°])(?<!\w['’.-])[A-Za-z](?![A-Za-zÀ-ɏ\d+#]|['’.-][A-Za-z\d]| ?=)"
_LINE_LABEL = r"(?m)^[-+ \t]*+[(\[]?([A-Za-z])(?:[)\].:](?!\w)| ?$)"

# What comes before a letter.
_OPENING = r"(?:(?:option|choice|letter)\s*)?[\s(\[\"'“‘]*\Z"
_HEDGE = r"(?:(?:clearly|definitely|probably|most|likely|therefore|thus|actually|still|either|both)\b[\s,]*)*"
_ANNOUNCED = (
    r"(?i)(?:(?<!wrong )(?<!incorrect )(?<!other )\banswers?|\b(?:correct|right|best|final|my) (?:option|choice)s?)"
    rf"(?: here| to (?:this|the) question)?(?:[\"']?\s*[:=>–—-]| (?:is|are|\w+ be)\b[:,]?)\s*{_HEDGE}{_OPENING}"
)
_INTRODUCED = (
    r"(?i)(?:\b(?:is|be|it['’]s|with|pick|choose|chose|select|say|think|believe|guess|prefer|probably|maybe|perhaps"
    r"|likely|clearly|definitely|so|therefore|thus|hence|but|or|and|either|both|between|answers?|options?|choices?"
    rf"|letter|(?:corresponds|points) to|matches|(?-i:[A-H]))\b|\A|[^\w \t]){_OPENING}"
)
_CONCLUDED = (
    r"(?i)\b(?:(?:so|therefore|thus|hence),?(?: it is| it['’]s| it must be)?"
    rf"|I(?:['’]d|['’]ll| would| will)? (?:pick|choose|select|go with)) {_OPENING}"
)
_DENIED = rf"(?i)(?:\b(?:not|neither|nor|than|unlike|except|eliminate|out|instead of)|n['’]t(?: be)?)\s+{_OPENING}"
_NAMED = r"(?i)\b(?:option|choice|letter) \Z"
_SENTENCE_START = r"(?:\A|[.!?:\n])[\s\"'“‘(-]*\Z"

# What comes after it.
_REJECTED = r"[)\]]? (?:(?:is|are|seems) (?:wrong|incorrect|false|not)\b|isn['’]t|can(?:not|['’]t) be)"
_ENDORSED = r"[)\]]? is (?:the )?(?:correct|right|best|answer)\b"
_OTHER_WORD = r" +(?!(?:is|seems|looks|fits|because|since|as|and|or|but|[B-H])\b)[\w\"“]"
_ALTERNATIVE = r"(?i)[)\]]?(?:[ ,]*(?:\b(?:or|and)\b|[,/&])|[^.,\n]*\bor\b) *(?:maybe |possibly |option )*[(\[]?"


@dataclass(frozen=True, slots=True)
class _Mention:
    """A letter that stands alone in the output, with the text around it."""

    letter: str
    start: int
    before: str
    after: str

    def follows(self, pattern: str) -> bool:
        return re.search(pattern, self.before) is not None

    def precedes(self, pattern: str) -> bool:
        return re.match(pattern, self.after) is not None

    @property
    def is_label(self) -> bool:
        """Whether it is written as `(B)`, `B)` or `option B`, or opens a line as `B.` or `B:`."""
        if self.precedes(r"[)\]]"):
            return self.follows(r"(?:\A|[^\w(\[])[(\[]?\Z")
        return self.follows(_NAMED) or (self.precedes(r"[.:]") and self.follows(r"(?:\A|\n)[-+ \t]*\Z"))

    @property
    def is_word(self) -> bool:
        """Whether it is the article or the pronoun."""
        if self.letter not in "AaIi" or self.is_label:
            return False
        if self.letter == "A":
            return self.precedes(_OTHER_WORD) and self.follows(_SENTENCE_START)
        return self.precedes(_OTHER_WORD) or not self.follows(_ANNOUNCED)


def multiple_choice(output: Any, expected: Any) -> Score:
    """Pass when the one choice that the output gives is the expected letter."""
    wanted = _lone_letter(text_of(expected))
    if wanted is None:
        return unusable_expected("multiple_choice", expected, "the letter of the right choice, such as 'B'")
    chosen = _choices(_readable(text_of(output)))
    if not chosen:
        return failure("multiple_choice", "The output gives no choice.")
    if len(chosen) > 1:
        return failure("multiple_choice", f"The output gives several choices: {listed(chosen)}.")
    if chosen[0] != wanted:
        return failure("multiple_choice", f"The output chose {chosen[0]}, not {wanted}.", choice=chosen[0])
    return Score("multiple_choice", 1.0, True, None, {"choice": wanted})


def _lone_letter(text: str) -> str | None:
    match = re.fullmatch(_LONE_LETTER, text)
    return match[1].upper() if match else None


def _readable(text: str) -> str:
    """The reply without its thinking, its Markdown and LaTeX, or the middle of a very long one."""
    text = text.rpartition("</think>")[2].partition("<think>")[0].strip()
    if len(text) > 2 * _END:
        text = text[:_END].rpartition(" ")[0] + "\n…\n" + text[-_END:].partition(" ")[2]
    if not text.isascii():
        text = text.translate({code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)})  # full-width forms
    text = re.sub(r"\*\*([A-Za-z])\*\*", r"(\1)", text.replace("\\boxed", " Answer: "))
    text = re.sub(r"\\(?:text|math)[a-z]*|\\[()\[\]]|[*_`${}\r]|(?<!\S)#++", "", text)
    return re.sub(r"[ \t]++", " ", text).strip()


def _choices(text: str) -> list[str]:
    """The letters that the strongest kind of evidence in the text points to."""
    if letter := _lone_letter(text) or _closing_letter(text):
        return [letter]
    mentions = _mentions(text)
    picked = (
        _announced(mentions, text)
        or _opening(mentions, text)
        or _concluded(mentions)
        or _endorsed(mentions)
        or [each for each in mentions if each.is_label or (each.letter.isupper() and each.follows(_INTRODUCED))]
    )
    return sorted({each.letter.upper() for each in picked})


def _closing_letter(text: str) -> str | None:
    """A letter alone on the last line, unless it is one of a column of letters."""
    above, _, last = text.rpartition("\n")
    return None if _lone_letter(above.rstrip().rpartition("\n")[2]) else _lone_letter(last)


def _mentions(text: str) -> list[_Mention]:
    """The letters that could be choices, less those that the text rules out."""
    found = (
        _Mention(match[0], at, text[max(0, at - _NEAR) : at], text[at + 1 : at + _NEAR])
        for match in re.finditer(_LETTER, text)
        for at in [match.start()]
    )
    return [each for each in found if not (each.is_word or each.precedes(_REJECTED) or each.follows(_DENIED))]


def _announced(mentions: list[_Mention], text: str) -> list[_Mention]:
    """The last `Answer: B` or `the answer is B`, since a model may change its mind."""
    for index in reversed(range(len(mentions))):
        if mentions[index].follows(_ANNOUNCED) and not _opens_list(mentions[index], text):
            return _with_alternatives(mentions[index:])
    return []


def _opening(mentions: list[_Mention], text: str) -> list[_Mention]:
    """A reply that opens with `B) Paris`, whatever letters its explanation goes on to discuss."""
    label = re.match(_LINE_LABEL, text)
    if not label or not mentions or mentions[0].start != label.start(1) or _opens_list(mentions[0], text):
        return []
    line = text.partition("\n")[0]
    if re.search(r"\b(?:wrong|incorrect)\b", line):
        return []
    labels = [each for each in mentions if each.start < len(line) and each.is_label]
    return labels + _with_alternatives(mentions)


def _concluded(mentions: list[_Mention]) -> list[_Mention]:
    """Reasoning that ends in `so it is B` or `I pick B`."""
    return [each for each in mentions[-1:] if each.follows(_CONCLUDED) and each.precedes(r"[).!]*\Z")]


def _endorsed(mentions: list[_Mention]) -> list[_Mention]:
    """Each `B is correct`, with the `A or` before it."""
    picked: list[_Mention] = []
    run: list[_Mention] = []
    for each in mentions:
        run = [*run[-25:], each] if run and _are_alternatives(run[-1], each) else [each]
        if each.precedes(_ENDORSED):
            picked += run
    return picked


def _opens_list(mention: _Mention, text: str) -> bool:
    """Whether this is the first of the options, written out one to a line."""
    if mention.letter not in "Aa" or not mention.follows(r"(?:\A|\n)[-+ ]*[(\[]?\Z"):
        return False
    following = re.compile(_LINE_LABEL).search(text, mention.start + 1)
    return following is not None and following[1] in "Bb"


def _with_alternatives(mentions: list[_Mention]) -> list[_Mention]:
    """The first mention, and those joined to it as in `A, B or C`."""
    run = mentions[:1]
    for each in mentions[1:]:
        if not _are_alternatives(run[-1], each) or each.precedes(r"[)\]]? (?:is|was|would|does) (?!correct|right)"):
            break
        run.append(each)
    return run


def _are_alternatives(first: _Mention, second: _Mention) -> bool:
    gap = second.start - first.start - 1
    return gap < len(first.after) and re.fullmatch(_ALTERNATIVE, first.after[:gap]) is not None
