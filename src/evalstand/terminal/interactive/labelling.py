"""`review` in the terminal: one output at a time, one key for its label, and the scorers' verdicts only afterwards."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from evalstand.report import formatting as fmt
from evalstand.report.cases import TEXT_FIELDS, text_of
from evalstand.report.labelled_texts import agent_texts
from evalstand.results.agreement import reasoning_in
from evalstand.results.documents import LabelVerdict
from evalstand.results.labels import Label, now, save_labels, tags_in
from evalstand.results.pairs import Pair, PairChoice
from evalstand.results.reviewing import ReviewedResult
from evalstand.terminal.interactive.shell import Shell, TextView, View
from evalstand.terminal.text import Screen, cut, line, lines, status_text

_VERDICT_KEYS: dict[str, LabelVerdict] = {"p": "pass", "f": "fail", "u": "unsure"}
_PAIR_KEYS: dict[str, PairChoice] = {"a": "A", "b": "B", "u": "tie"}
_HELP = """\
Labelling
  p, f, u        pass, fail or unsure; it is saved at once
  a, b, u        of a pair: the better output, or a tie
  n, t           a note, or tags with commas between, for this output;
                 type them before its label
  z              take back the last label
  j, k, space    scroll
  q              quit; `review` goes on from here next time"""


class LabellingView(View):
    """Asks for the label of each output in turn, and saves each as it is given."""

    def __init__(self, queue: Sequence[ReviewedResult], folder: Path, by: str, scorer: str | None) -> None:
        self.given: list[Label] = []  # one for each output so far
        self._queue, self._folder, self._by, self._scorer = queue, folder, by, scorer
        self._field: Literal["note", "tags"] | None = None  # the one that is being typed
        self._typed = {"note": "", "tags": ""}
        self._body = TextView(self._body_lines)

    @property
    def _current(self) -> ReviewedResult | None:
        return self._queue[len(self.given)] if len(self.given) < len(self._queue) else None

    @property
    def _pair(self) -> Pair | None:
        return self._current.pair_for(self._scorer) if self._current else None

    def _label_keys(self) -> dict[str, LabelVerdict]:
        """Return the label that each key gives to what is on the screen."""
        pair = self._pair
        return {key: pair.label_for(choice) for key, choice in _PAIR_KEYS.items()} if pair else _VERDICT_KEYS

    def draw(self, screen: Screen, height: int) -> list[str]:
        head, foot = [screen.styled(cut(line(self._question()), screen.columns), "bold")], list(self._foot(screen))
        room = max(height - len(head) - len(foot), 1)
        body = self._body.draw(screen, room)
        answers = "a A  b B  u tie" if self._pair else "p pass  f fail  u unsure"
        keys = f"{answers}  n note  t tags  z undo" if self._current else "z undo"
        self.hints = "enter done" if self._field else fmt.joined("  ", keys, self._body.hints and "j k")
        return [*head, *body, *[""] * (room - len(body)), *foot]

    def _question(self) -> str:
        if self._current is None:
            return f"All {len(self._queue):,} are labelled. Press q for what they show."
        result = self._current.result
        asked = f"Should {self._scorer} pass this output?" if self._scorer else "Does this output pass?"
        if self._pair:
            asked = "Which is better?"
        return f"{len(self.given) + 1:,} of {len(self._queue):,} · {asked} · {result['eval']} · {result['case_id']}"

    def _body_lines(self, screen: Screen) -> Iterator[str]:
        if self._current is None:
            return
        result = self._current.result
        sections = {field.capitalize(): text_of(result, field) for field in TEXT_FIELDS}
        sections["Conversation"], sections["Changed files"] = agent_texts(result)
        sections["Metadata"] = fmt.value_text(result["metadata"], indent=None) if result["metadata"] else ""
        if pair := self._pair:
            sections = {"Input": sections["Input"], "Output A": pair.texts[0], "Output B": pair.texts[1]}
        for title, text in sections.items():
            if text or title.startswith("Output"):
                yield from ["", screen.styled(title, "bold"), *(f"  {each}" for each in lines(text))]

    def _foot(self, screen: Screen) -> Iterator[str]:
        """Yield what has been typed, and what the scorers made of the output before this one."""
        for name, text in self._typed.items():
            if text or name == self._field:
                end = line(text + ("▏" if name == self._field else ""))[-(screen.columns - 8) :]
                yield cut(f"{name.capitalize()}: {end}", screen.columns)
        if not self.given:
            return
        label, last = self.given[-1], self._queue[len(self.given) - 1]
        scores = [score for score in last.result["scores"] if score["passed"] is not None]
        verdicts = [f"{score['scorer_name']} {status_text('pass' if score['passed'] else 'fail')}" for score in scores]
        said = fmt.joined(", ", f"you said {label.label}", *verdicts)
        if pair := last.pair_for(self._scorer):
            own = f"its output was {pair.choice_for('pass')}"
            said = f"{own}, you said {pair.choice_for(label.label)}, {self._scorer} {fmt.score(pair.value)}"
        yield screen.styled("─" * screen.columns, "dim")
        # Whose the last output was would give away whose the next one of the same case is.
        is_same_case = self._current is not None and self._current.result["case_id"] == label.case_id
        whose = "" if is_same_case else f" of {last.experiment}"
        yield cut(line(f"Last, {label.case_id}{whose}: {said}"), screen.columns)
        if reason := reasoning_in(last.result, self._scorer):
            yield screen.styled(cut(line(reason), screen.columns), "dim")

    def press(self, key: str, shell: Shell) -> bool:
        if self._field:
            self._type(self._field, key)
        elif key in self._label_keys() and self._current:
            self._give(self._current, self._label_keys()[key], shell)
        elif key in ("n", "t") and self._current:
            self._field = "note" if key == "n" else "tags"
        elif key == "z":
            self._take_back(shell)
        elif key == "?":
            shell.views.append(TextView(lambda screen: _HELP.split("\n"), closes_on="?"))
        else:
            return self._body.press(key, shell)
        self.is_typing = self._field is not None
        return True

    def _type(self, field: str, key: str) -> None:
        if key in ("enter", "escape"):
            self._field = None
        elif key == "backspace":
            self._typed[field] = self._typed[field][:-1]
        elif len(key) == 1:
            self._typed[field] += key

    def _give(self, reviewed: ReviewedResult, verdict: LabelVerdict, shell: Shell) -> None:
        result, key = reviewed.result, reviewed.key_for(self._scorer)
        label = Label(result["eval"], key, verdict, self._by, now(), result["case_id"] or "", self._scorer)
        label = replace(label, note=self._typed["note"].strip(), tags=tags_in(self._typed["tags"]))
        try:
            save_labels(self._folder, [label])
        except OSError as error:
            shell.message = f"That label was not saved: {error.strerror}."
            return
        self.given.append(label)
        self._typed, self._body = {"note": "", "tags": ""}, TextView(self._body_lines)

    def _take_back(self, shell: Shell) -> None:
        if not self.given:
            shell.message = "There is nothing to undo."
            return
        label = self.given[-1]
        try:
            save_labels(self._folder, [], without=[label.place])
        except OSError as error:
            shell.message = f"That label was not taken back: {error.strerror}."
            return
        self.given.pop()
        self._typed, self._body = {"note": label.note, "tags": ", ".join(label.tags)}, TextView(self._body_lines)
