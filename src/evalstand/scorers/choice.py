"""Score the letter that an output picks in answer to a multiple-choice question.

A reply names many letters besides its answer: the options that it discusses, the article "a", the C of "vitamin C".
So it is read in three steps:

1. `_plain_reply` removes the thinking and the markup.
2. `_find_mentions` finds each letter that stands alone, and drops those that are words or are ruled out.
3. `_chosen_letters` tries the kinds of evidence from the strongest down, and takes the first that it finds.

The phrases are English. The patterns hold literal spaces, so they are written in commented parts, not in verbose mode.
"""

import re
from itertools import pairwise
from typing import Any

from evalstand.base.classes import quick_dataclass
from evalstand.base.reasoning import split_reply
from evalstand.models import Score
from evalstand.scorers.reasons import failure, listed, unusable_expected
from evalstand.scorers.text import text_of

__all__ = ["multiple_choice"]

# An answer opens or closes a reply, so only this many characters are read at each end.
_READ_AT_EACH_END = 10_000
# How many characters around a letter are searched for its role.
_NEAR = 60
# How many letters `A or B or ...` can join.
_MOST_ALTERNATIVES = 26

# Markup.

_BOLD_LETTER = r"\*\*([A-Za-z])\*\*"
_MARKUP = (
    r"\\(?:text|math)[a-z]*"  # LaTeX's \text and \mathbf
    r"|\\[()\[\]]"  # the brackets around a formula
    r"|[*_`${}\r]"  # emphasis, code and the rest of a formula
    r"|(?<!\S)#++"  # a heading's marks, but not that of C#
)

# Letters.

# A letter with nothing but punctuation and space around it.
_LONE_LETTER = r"[\W_]*+([A-Za-z])[\W_]*+"
_FREE_LETTER = (
    r"(?<![A-Za-zÀ-ɏ\d\\°])"  # not the end of a word, nor of 3D, \n or °C
    r"(?<!\w['’.-])"  # nor of it's, U.S or type-A
    r"[A-Za-z]"
    r"(?![A-Za-zÀ-ɏ\d+#]"  # not the start of a word, nor of B12, C++ or C#
    r"|['’.-][A-Za-z\d]"  # nor of I'm, e.g or X-ray
    r"| ?=)"  # nor a variable: x = 3
)
_LINE_LABEL = (
    r"(?m)^[-+ \t]*+"  # the start of a line, with any bullet
    r"[(\[]?([A-Za-z])"
    r"(?:[)\].:](?!\w)| ?$)"  # then `)`, `.` or `:`, or the end of the line
)

# What comes before a letter. Each is searched for in `_Mention.before`, so `\Z` is where the letter stands.

# What may lie between a phrase and its letter: `option (`.
_LEAD_IN = r"(?:(?:option|choice|letter)\s*)?[\s(\[\"'“‘]*\Z"
_HEDGES = r"(?:(?:clearly|definitely|probably|most|likely|therefore|thus|actually|still|either|both)\b[\s,]*)*"
# `Answer: B`, `the correct option is most likely B`.
_ANNOUNCED = (
    r"(?i)(?:(?<!wrong )(?<!incorrect )(?<!other )\banswers?"
    r"|\b(?:correct|right|best|final|my) (?:option|choice)s?)"
    r"(?: here| to (?:this|the) question)?"
    r"(?:[\"']?\s*[:=>–—-]"  # then a sign, as also in JSON's `"answer": "B"`
    r"| (?:is|are|\w+ be)\b[:,]?)"  # or a verb: is, must be
    rf"\s*{_HEDGES}{_LEAD_IN}"
)
# Anything that may lead up to a choice, as a noun does not in `vitamin C`.
_INTRODUCED = (
    r"(?i)(?:\b(?:is|be|it['’]s|with|pick|choose|chose|select|say|think|believe|guess|prefer"
    r"|probably|maybe|perhaps|likely|clearly|definitely"
    r"|so|therefore|thus|hence|but|or|and|either|both|between"
    r"|answers?|options?|choices?|letter|(?:corresponds|points) to|matches"
    r"|(?-i:[A-H]))\b"  # another choice: `A B`
    r"|\A|[^\w \t])"  # the start of the reply or of a line, or punctuation
    rf"{_LEAD_IN}"
)
# `So it is B`, `I'd go with B`.
_CONCLUDED = (
    r"(?i)\b(?:(?:so|therefore|thus|hence),?(?: it is| it['’]s| it must be)?"
    r"|I(?:['’]d|['’]ll| would| will)? (?:pick|choose|select|go with))"
    rf" {_LEAD_IN}"
)
# `not A`, `rule out A`, `it can't be A`.
_DENIED = rf"(?i)(?:\b(?:not|neither|nor|than|unlike|except|eliminate|out|instead of)|n['’]t(?: be)?)\s+{_LEAD_IN}"
_CALLED_AN_OPTION = r"(?i)\b(?:option|choice|letter) \Z"
_SENTENCE_START = r"(?:\A|[.!?:\n])[\s\"'“‘(-]*\Z"
# The start of a line, with any bullet. An item of a list may have a bracket too.
_LINE_START = r"(?:\A|\n)[-+ \t]*\Z"
_LIST_ITEM_START = r"(?:\A|\n)[-+ ]*[(\[]?\Z"
# No bracket, or one that is not attached to a name as it is in f(x).
_NOT_A_CALL = r"(?:\A|[^\w(\[])[(\[]?\Z"

# What comes after a letter. Each is matched at the start of `_Mention.after`.

_CLOSING_BRACKET = r"[)\]]"
_POINT_OR_COLON = r"[.:]"
_END_OF_REPLY = r"[).!]*\Z"
_REJECTED = rf"{_CLOSING_BRACKET}? (?:(?:is|are|seems) (?:wrong|incorrect|false|not)\b|isn['’]t|can(?:not|['’]t) be)"
_ENDORSED = rf"{_CLOSING_BRACKET}? is (?:the )?(?:correct|right|best|answer)\b"
# The letter opens a clause of its own, as A does in `B, and A is too small`.
_DISCUSSED = rf"{_CLOSING_BRACKET}? (?:is|was|would|does) (?!correct|right)"
# A word that would follow the article or the pronoun, and not a choice: `a cat`, `I think`, but not `A is`.
_ORDINARY_WORD = r" +(?!(?:is|seems|looks|fits|because|since|as|and|or|but|[B-H])\b)[\w\"“]"

# All that lies between two letters that are offered together.
_BETWEEN_ALTERNATIVES = (
    rf"(?i){_CLOSING_BRACKET}?"
    r"(?:[ ,]*(?:\b(?:or|and)\b|[,/&])"  # `A or B`, `A, and B`, `A/B`
    r"|[^.,\n]*\bor\b)"  # `A) Paris or B) Rome`
    r" *(?:maybe |possibly |option )*[(\[]?"
)


def multiple_choice(output: Any, expected: Any) -> Score:
    """Pass when the one choice that the output gives is the expected letter. No choice, or several, fails."""
    wanted = _lone_letter(text_of(expected))
    if wanted is None:
        return unusable_expected("multiple_choice", expected, "the letter of the right choice, such as 'B'")
    letters = _chosen_letters(_plain_reply(text_of(output)))
    if not letters:
        return failure("multiple_choice", "The output gives no choice.")
    if len(letters) > 1:
        return failure("multiple_choice", f"The output gives several choices: {listed(letters)}.")
    [chosen] = letters
    if chosen != wanted:
        return failure("multiple_choice", f"The output chose {chosen}, not {wanted}.", choice=chosen)
    return Score("multiple_choice", 1.0, passed=True, metadata={"choice": chosen})


def _lone_letter(text: str) -> str | None:
    """Return, in upper case, the letter that is all that a text says: `b`, `(B)`, `B.`."""
    match = re.fullmatch(_LONE_LETTER, text)
    return match[1].upper() if match else None


def _plain_reply(text: str) -> str:
    """Return the reply without its thinking, its Markdown and LaTeX, or the middle of a very long one."""
    text = split_reply(text).answer.strip()
    if len(text) > 2 * _READ_AT_EACH_END:
        # Cut at spaces, or what is left of a word could pass for a letter.
        start = text[:_READ_AT_EACH_END].rpartition(" ")[0]
        end = text[-_READ_AT_EACH_END:].partition(" ")[2]
        text = f"{start}\n…\n{end}"
    if not text.isascii():
        full_width_to_ascii = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
        text = text.translate(full_width_to_ascii)
    # A box and bold type both mark an answer, so they are put into words and brackets before the markup goes.
    text = text.replace("\\boxed", " Answer: ")
    text = re.sub(_BOLD_LETTER, r"(\1)", text)
    text = re.sub(_MARKUP, "", text)
    return re.sub(r"[ \t]++", " ", text).strip()


@quick_dataclass(frozen=True, slots=True)
class _Mention:
    """A letter that stands alone in the reply, with its position and the text near it on each side."""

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
        if self.precedes(_CLOSING_BRACKET):
            return self.follows(_NOT_A_CALL)
        return self.follows(_CALLED_AN_OPTION) or (self.precedes(_POINT_OR_COLON) and self.follows(_LINE_START))

    @property
    def is_word(self) -> bool:
        """Whether it is the article "a" or the pronoun "I"."""
        if self.letter not in "AaIi" or self.is_label:
            return False
        if self.letter == "A":  # the article has a capital only at the start of a sentence
            return self.precedes(_ORDINARY_WORD) and self.follows(_SENTENCE_START)
        return self.precedes(_ORDINARY_WORD) or not self.follows(_ANNOUNCED)

    @property
    def is_ruled_out(self) -> bool:
        """Whether the reply rejects it, as in `A is wrong` or `not A`."""
        return self.precedes(_REJECTED) or self.follows(_DENIED)


def _find_mentions(text: str) -> list[_Mention]:
    """Return the letters that could be choices, in order."""
    mentions = []
    for match in re.finditer(_FREE_LETTER, text):
        start = match.start()
        mention = _Mention(
            letter=match[0],
            start=start,
            before=text[max(0, start - _NEAR) : start],
            after=text[start + 1 : start + _NEAR],
        )
        if not mention.is_word and not mention.is_ruled_out:
            mentions.append(mention)
    return mentions


def _chosen_letters(text: str) -> list[str]:
    """Return the letters that the strongest kind of evidence in the text points to, in upper case and sorted."""
    letter = _lone_letter(text) or _letter_on_last_line(text)
    if letter:
        return [letter]
    mentions = _find_mentions(text)
    chosen = (
        _last_announced(mentions, text)
        or _opening_label(mentions, text)
        or _conclusion(mentions)
        or _endorsed(mentions)
        or _offered_anywhere(mentions)
    )
    return sorted({mention.letter.upper() for mention in chosen})


def _letter_on_last_line(text: str) -> str | None:
    """Find a letter alone on the last line, unless it is one of a column of letters."""
    above, _, last_line = text.rpartition("\n")
    previous_line = above.rstrip().rpartition("\n")[2]
    return None if _lone_letter(previous_line) else _lone_letter(last_line)


def _last_announced(mentions: list[_Mention], text: str) -> list[_Mention]:
    """Find `Answer: B` or `the answer is B`. The last one counts, since a model may change its mind."""
    for index in reversed(range(len(mentions))):
        if mentions[index].follows(_ANNOUNCED) and not _opens_list_of_options(mentions[index], text):
            return _first_with_alternatives(mentions[index:])
    return []


def _opening_label(mentions: list[_Mention], text: str) -> list[_Mention]:
    """Find the label of a reply that opens with `B) Paris`, whatever letters its explanation goes on to discuss.

    Other labels on the first line count too, so that listing every option there does not pass.
    """
    label = re.match(_LINE_LABEL, text)
    if not label or not mentions or mentions[0].start != label.start(1):
        return []
    first_line = text.partition("\n")[0]
    if _opens_list_of_options(mentions[0], text) or re.search(r"\b(?:wrong|incorrect)\b", first_line):
        return []
    labels = [mention for mention in mentions if mention.start < len(first_line) and mention.is_label]
    return labels + _first_with_alternatives(mentions)


def _conclusion(mentions: list[_Mention]) -> list[_Mention]:
    """Find the letter of reasoning that ends in `so it is B` or `I pick B`."""
    if mentions and mentions[-1].follows(_CONCLUDED) and mentions[-1].precedes(_END_OF_REPLY):
        return [mentions[-1]]
    return []


def _endorsed(mentions: list[_Mention]) -> list[_Mention]:
    """Find each `B is correct`, with the `A or` before it."""
    endorsed: list[_Mention] = []
    alternatives: list[_Mention] = []
    for mention in mentions:
        if alternatives and not _are_alternatives(alternatives[-1], mention):
            alternatives = []
        # The limit keeps the time linear in a reply that is one endless list.
        alternatives = [*alternatives, mention][-_MOST_ALTERNATIVES:]
        if mention.precedes(_ENDORSED):
            endorsed += alternatives
    return endorsed


def _offered_anywhere(mentions: list[_Mention]) -> list[_Mention]:
    """Find the weakest evidence: any label, as in `Paris (B)`, or a capital that is led up to, as in `probably B`."""
    return [
        mention
        for mention in mentions
        if mention.is_label or (mention.letter.isupper() and mention.follows(_INTRODUCED))
    ]


def _opens_list_of_options(mention: _Mention, text: str) -> bool:
    """Tell whether this is an A that starts a line, where the next line to have a label has B."""
    if mention.letter not in "Aa" or not mention.follows(_LIST_ITEM_START):
        return False
    next_label = re.compile(_LINE_LABEL).search(text, mention.start + 1)
    return next_label is not None and next_label[1] in "Bb"


def _first_with_alternatives(mentions: list[_Mention]) -> list[_Mention]:
    """Return the first mention, and those joined to it as in `A, B or C`."""
    joined = mentions[:1]
    for previous, mention in pairwise(mentions):
        if not _are_alternatives(previous, mention) or mention.precedes(_DISCUSSED):
            break
        joined.append(mention)
    return joined


def _are_alternatives(first: _Mention, second: _Mention) -> bool:
    """Tell whether two letters are near each other, and joined by "or", "and" or a comma."""
    gap = second.start - first.start - 1
    return gap < len(first.after) and re.fullmatch(_BETWEEN_ALTERNATIVES, first.after[:gap]) is not None
