"""People's labels, and the text files in the project that hold them. docs/labels.md specifies the files.

A label belongs to the content of a case and an output, and to no Run, so it applies wherever that output recurs.
The files are meant for Git: each person has their own for each Eval, and a line stands alone, so any merge is a union.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple, Self, TypeAlias, get_args

from evalstand.base.classes import quick_dataclass
from evalstand.base.errors import UsageError
from evalstand.base.files import read_text, shown, write_atomically
from evalstand.base.project import Project
from evalstand.base.sources import digest
from evalstand.results.documents import AttemptResult, LabelData, LabelVerdict
from evalstand.results.json_data import json_bytes

MARK = "# evalstand labels 1"
KEY = re.compile(r"k[0-9a-f]{12}-[0-9a-f]{12}")  # it starts with a letter, so that a spreadsheet leaves it as text
_ANY_MARK = "# evalstand labels"
_NO_LABEL = re.compile(r"\s*(#|$)|<{7}|={7}|>{7}|\|{7}")  # a comment, or Git's marks around two sides that both stand
_MERGE_RULE = b"# Git merges evalstand's labels line by line.\n*.labels.txt merge=union\n"

LabelState: TypeAlias = LabelVerdict | Literal["unlabelled"]


def case_key(case_hash: bytes) -> str:
    """Return the first half of a label's key."""
    return f"k{case_hash[:6].hex()}"


def label_key(case_hash: bytes, result: AttemptResult) -> str:
    """Return the key of a case and its output. What an agent said and changed is part of its output."""
    evidence = result["evidence"]
    turns = evidence["conversation"] if evidence else []
    files = evidence["diff"]["files"] if evidence and evidence["diff"] else []
    changed = [[file["path"], file["status"], file["patch"]] for file in files]
    said = [[turn["message"], turn["text"]] for turn in turns if turn["scorer"] is None]
    content = json.dumps([result["output"], said, *changed], sort_keys=True)
    return f"{case_key(case_hash)}-{digest(content.encode())[:12]}"


class LabelPlace(NamedTuple):
    """What one person can have one label of."""

    eval: str
    key: str
    scorer: str | None  # None for the whole output
    by: str


@quick_dataclass(frozen=True)
class Label:
    """What one person made of one output, or of one scorer's question about it."""

    eval: str
    key: str
    label: LabelVerdict
    by: str
    at: str  # ISO 8601. Of two labels in one place, the later stands
    case_id: str = ""  # only for whoever reads the file
    scorer: str | None = None
    note: str = ""
    tags: tuple[str, ...] = ()

    @property
    def place(self) -> LabelPlace:
        return LabelPlace(self.eval, self.key, self.scorer, self.by)

    def data(self) -> LabelData:
        return {"label": self.label, "scorer": self.scorer, "by": self.by, "note": self.note, "tags": list(self.tags)}

    def line(self) -> bytes:
        fields = {"key": self.key, "label": self.label, "scorer": self.scorer, "eval": self.eval}
        rest = {"case_id": self.case_id, "note": self.note, "tags": self.tags, "by": self.by, "at": self.at}
        return json_bytes({name: value for name, value in (fields | rest).items() if value}) + b"\n"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def tags_in(text: str) -> tuple[str, ...]:
    """Return the tags that someone typed with commas or semicolons between, in one spelling each."""
    tags = (" ".join(tag.casefold().split()) for tag in re.split("[,;]", text))
    return tuple(dict.fromkeys(filter(None, tags)))


def consensus(verdicts: Iterable[LabelVerdict]) -> LabelState:
    """Return what most people said. A tie is unsure."""
    votes = Counter(verdicts)
    if not votes:
        return "unlabelled"
    if votes["pass"] == votes["fail"]:
        return "unsure"
    return "pass" if votes["pass"] > votes["fail"] else "fail"


def whole_label(labels: Iterable[LabelData]) -> LabelState | None:
    """Return what most people said of a whole output, or None if nobody has labelled that."""
    verdicts = [label["label"] for label in labels if label["scorer"] is None]
    return consensus(verdicts) if verdicts else None


def tags_of(labels: Iterable[LabelData]) -> list[str]:
    return list(dict.fromkeys(tag for label in labels for tag in label["tags"]))


class LabelSet:
    """Some labels, of which each place has at most one."""

    def __init__(self, labels: Iterable[Label] = ()) -> None:
        self.by_place = {label.place: label for label in sorted(labels, key=lambda label: (label.at, label.line()))}
        self._by_eval: dict[str, dict[str, list[Label]]] = {}
        for label in sorted(self.by_place.values(), key=Label.line):
            self._by_eval.setdefault(label.eval, {}).setdefault(label.key, []).append(label)
        self._digests = {
            name: digest(b"".join(label.line() for labels in by_key.values() for label in labels))
            for name, by_key in self._by_eval.items()
        }

    @classmethod
    def of_project(cls, project: Project) -> Self:
        """Read every label file in the project's folder of labels. Other files there are left alone."""
        return cls(label for path in _label_files(labels_folder(project)) for label in read_labels(path))

    def of_eval(self, name: str) -> dict[str, list[Label]]:
        """Return an Eval's labels by their key."""
        return self._by_eval.get(name, {})

    def digest_of(self, eval_names: Iterable[str]) -> str:
        """Return a text that changes with the labels of some Evals, and is empty if they have none."""
        return " ".join(self._digests[name] for name in eval_names if name in self._digests)


# The files


def labels_folder(project: Project) -> Path:
    try:
        return project.root / project.settings().get("labels", "labels")
    except UsageError:  # a command that needs the settings reports the mistake
        return project.root / "labels"


def is_label_file(path: Path) -> bool:
    """Return whether a file opens with our mark, in whichever Unicode encoding an editor has saved it."""
    with path.open("rb") as file:
        start = file.read(4 * len(MARK))
    return start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff").startswith(_ANY_MARK.encode())


def _label_files(folder: Path) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.endswith(".partial"))
    return sorted(filter(is_label_file, files)) if folder.is_dir() else []


def read_labels(path: Path) -> list[Label]:
    """Read a label file, or raise UsageError with the first line that is wrong."""
    first, *lines = read_text(path).split("\n")
    if first.strip() != MARK:
        raise UsageError(f"{shown(path)} opens with {first.strip()!r}, and this evalstand reads {MARK!r}. Upgrade it.")
    labels = []
    for number, line in enumerate(lines, 2):
        if not _NO_LABEL.match(line):
            try:
                labels.append(_label_of(json.loads(line)))
            except (ValueError, RecursionError) as error:
                raise UsageError(
                    f"{shown(path)} line {number} is no label: {error}. Fix or delete that line."
                ) from None
    return labels


def _label_of(fields: object) -> Label:
    if not isinstance(fields, dict):
        raise ValueError("it is not a JSON object")
    texts = {name: fields.get(name) or "" for name in ("eval", "key", "label", "by", "at", "case_id", "scorer", "note")}
    tags = fields.get("tags") or []
    if not isinstance(tags, list) or not all(isinstance(value, str) for value in (*texts.values(), *tags)):
        raise ValueError("its values must be text, and its tags a list")
    if not texts["eval"] or not KEY.fullmatch(texts["key"]):
        raise ValueError("it lacks its eval or its key")
    verdict = next((each for each in get_args(LabelVerdict) if each == texts["label"].strip().casefold()), None)
    if verdict is None:
        raise ValueError(f"{texts['label']!r} is not pass, fail or unsure")
    return Label(
        eval=texts["eval"],
        key=texts["key"],
        label=verdict,
        by=texts["by"],
        at=texts["at"],
        case_id=texts["case_id"],
        scorer=texts["scorer"] or None,
        note=texts["note"],
        tags=tags_in(",".join(tags)),
    )


def save_labels(folder: Path, labels: Sequence[Label], without: Sequence[LabelPlace] = ()) -> list[Path]:
    """Store some labels, each in place of any earlier one, and drop those of `without`. Return the files written."""
    places = {*without, *(label.place for label in labels)}
    written = []
    for path in dict.fromkeys(_own_file(folder, place) for place in sorted(places, key=str)):
        kept = [label for label in read_labels(path) if label.place not in places] if path.exists() else []
        added = [label for label in labels if _own_file(folder, label.place) == path]
        _write(path, [*kept, *added])
        written.append(path)
    return written


def _own_file(folder: Path, place: LabelPlace) -> Path:
    """Return the file of one person's labels of one Eval. The digest tells apart names that are spelled alike here."""
    words = re.findall("[a-z0-9]+", f"{place.eval[:40]} {place.by[:30]}".lower())
    suffix = digest(f"{place.eval}\0{place.by}".encode(errors="surrogatepass"))[:4]
    return folder / f"{'-'.join([*words, suffix])}.labels.txt"


def _write(path: Path, labels: Iterable[Label]) -> None:
    """Write a file in the order of its keys, so that two branches seldom touch the same line."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rules = path.with_name(".gitattributes")
    if not rules.exists():
        rules.write_bytes(_MERGE_RULE)
    lines = sorted(label.line() for label in LabelSet(labels).by_place.values())
    write_atomically(path, [f"{MARK}\n".encode(), *_comments(path), *lines], durable=True)


def _comments(path: Path) -> Iterator[bytes]:
    """Yield what someone has written about a file in it, such as where its labels are from."""
    lines = read_text(path).split("\n") if path.exists() else []
    return (f"{line.rstrip()}\n".encode() for line in lines if line.startswith("#") and not line.startswith(_ANY_MARK))
