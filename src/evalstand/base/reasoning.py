"""Tell a model's answer from the reasoning that it wrote first, so that a draft is never scored.

Many servers leave the reasoning in the reply's text, between marks that differ from one model family to the next.
"""

import re
from typing import Any, NamedTuple

# <think> is most families' tag, at times with a prefix, as in <seed:think>. Prompts ask for the others.
_TAG = r"(?i: (?: [a-z]{1,12} [:_] )? (?: think | thinking | thought | reasoning | scratchpad ) )"
_OPENING = rf"""
      < {_TAG} >
    | \[THINK\]                                                # Mistral
    | ◁think▷                                                  # Kimi
    | <\| (?: START_THINKING | begin_of_thought | inner_prefix ) \|>    # Cohere, OpenThinker, Apertus
    | <\|channel>thought                                       # Gemma
    | (?: <\|start\|>assistant )? <\|channel\|>analysis<\|message\|>    # gpt-oss
    | \A Here (?: [ ]is | 's ) [ ]my[ ]thought[ ]process: (?= (?s:.*?) my[ ]response: )    # Granite
"""
_CLOSING = rf"""
      </ {_TAG} >
    | \[/THINK\]
    | ◁/think▷
    | <\| (?: END_THINKING | end_of_thought | inner_suffix ) \|>
    | <channel\|>
    | (?: <\|end\|> )? (?: <\|start\|>assistant )? <\|channel\|>final (?: [ ]? <\|constrain\|>\w++ )? <\|message\|>
    | assistantfinal                                           # gpt-oss, from a server that drops special tokens
"""
_ANY_MARK = rf"(?x) {_OPENING} | {_CLOSING}"
# Granite's closing words are plain English, so they count only after its opening ones.
_END_OF_BLOCK = rf"(?x) {_CLOSING}"
_END_OF_GRANITE_BLOCK = r"Here(?: is|'s) my response:"
# The first two branches use up marks that are only quoted, in a JSON string or as Markdown code.
_NEXT_MARK = rf"""(?x)
      [:,\[{{] \s*+ " (?: [^"\\\n] | \\. )*+ "
    | (?<!`) ` [^`\n]++ `
    | (?P<opening> {_OPENING} )
    | (?P<closing> {_CLOSING} )
"""
# What some families put around the answer that follows their reasoning.
_BEFORE_ANSWER = r"<(?i:answer|response)>|<\|(?:START_RESPONSE|START_TEXT|begin_of_solution)\|>"
_AFTER_ANSWER = r"(?:</(?i:answer|response)>|<\|(?:END_RESPONSE|END_TEXT|end_of_solution|return|end)\|>)\Z"


class SplitReply(NamedTuple):
    """A reply in its two parts. The answer is empty if the model was cut off while it reasoned."""

    reasoning: str
    answer: str


def has_marks(text: str) -> bool:
    """Tell whether a text holds any mark of reasoning."""
    # Most replies have none, and these tests are many times quicker than the pattern.
    might = "<" in text or "THINK]" in text or "◁" in text or "assistantfinal" in text or text.startswith("Here")
    return might and re.search(_ANY_MARK, text) is not None


def split_reply(text: str) -> SplitReply:
    """Take the reasoning out of a reply. One that has none is the answer as it stands, white space and all.

    A closing mark with no opening one ends reasoning that began in the prompt. A block that is never closed lasts to
    the end, if it opens a line.
    """
    if not has_marks(text):
        return SplitReply("", text)
    reasoning: list[str] = []
    answer: list[str] = []
    taken = position = 0  # the text before `taken` is in one of the lists
    may_close = True
    next_mark = re.compile(_NEXT_MARK)
    while mark := next_mark.search(text, position):
        position = mark.end()
        if mark["closing"]:
            reasoning += [*answer, text[taken : mark.start()]]
            answer, taken = [], position
        elif mark["opening"]:
            ending = _END_OF_GRANITE_BLOCK if mark[0].startswith("Here") else _END_OF_BLOCK
            end = re.compile(ending).search(text, position) if may_close else None
            may_close = end is not None  # so that the rest of the text is searched in vain only once
            before = text[max(taken, mark.start() - 20) : mark.start()].rstrip(" \t")
            if end is None and before and not before.endswith("\n"):
                continue
            answer.append(text[taken : mark.start()])
            reasoning.append(text[position : end.start() if end else None])
            taken = position = end.end() if end else len(text)
    if not reasoning:
        return SplitReply("", text)
    answer.append(text[taken:])
    return SplitReply(_joined(reasoning), _unwrapped_answer(_joined(answer)))


def _joined(parts: list[str]) -> str:
    return "\n".join(filter(None, map(str.strip, parts)))


def _unwrapped_answer(answer: str) -> str:
    if opening := re.match(_BEFORE_ANSWER, answer):
        answer = answer[opening.end() :]
    return re.sub(_AFTER_ANSWER, "", answer).strip()


def answer_of(output: Any, expected: Any = None) -> Any:
    """Return the part of an output that is scored: text without its reasoning, and any other value as it is.

    If the expected text has marks of its own, the marks are what is being tested, and the output stays whole.
    """
    if not isinstance(output, str) or not has_marks(output):
        return output
    if isinstance(expected, str) and (has_marks(expected) or re.search(_BEFORE_ANSWER, expected.replace("</", "<"))):
        return output
    return split_reply(output).answer
