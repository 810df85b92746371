"""The text of small sources, such as prompts and task code, kept so that two Runs can be shown with their diff.

Each text is a file that is named after the fingerprint of its source, so it is stored once however many Runs used it.
They lie beside the Record and not in it: a Run is whole without them, and whoever commits or copies a Record does not
give away code by doing so.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from evalstand.base.files import write_atomically
from evalstand.base.sources import ABSENT, read_small_text
from evalstand.record.locks import live_folder
from evalstand.record.masking import Masker, mask_written_secrets
from evalstand.record.schema import SourceUse
from evalstand.record.stored import StoredRun

TEXT_NAME = re.compile(r"[0-9a-f]{32}")

_MOST_NEW_TEXTS = 1_000  # of one Batch. More than that is a corpus, which nobody reads as a diff
# A hidden file, or one that is named as a store of secrets is. Masking would find too little in it.
_SECRET_FILE = re.compile(
    r"(^|/)\.[^./]|\.(env|pem|key)$|(^|[/_.-])(secret|credential|password|token|api.?key)s?([_.-][^/]*)?$",
    re.IGNORECASE,
)


class SourceTexts:
    """The texts that are kept beside one Record."""

    def __init__(self, record: Path) -> None:
        self.folder = live_folder(record).with_name("sources")

    def text(self, fingerprint: str) -> str | None:
        """Return the text that a source had, or None if it is not kept here. An absent file's is empty."""
        if fingerprint == ABSENT:
            return ""
        if TEXT_NAME.fullmatch(fingerprint):  # a Record may have come from anywhere
            with suppress(OSError, UnicodeDecodeError):
                return (self.folder / fingerprint).read_bytes().decode()
        return None

    def has(self, fingerprint: str) -> bool:
        return bool(TEXT_NAME.fullmatch(fingerprint)) and (self.folder / fingerprint).is_file()

    def kept_of(self, run: StoredRun) -> list[str]:
        """Return the fingerprints of those of a Run's sources whose texts are here, in order."""
        used = {value for of_eval in run.sources().by_eval for seen in of_eval.values() for value in seen}
        return sorted(filter(self.has, used))

    def add(self, fingerprint: str, data: bytes) -> None:
        """Keep a text, unless there is one of that fingerprint."""
        if self.has(fingerprint):
            return
        if not self.folder.is_dir():
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / ".gitignore").write_text("*\n")
        write_atomically(self.folder / fingerprint, data, partial=self.folder / f"{os.getpid()}.partial")


class TextCollector:
    """Takes the text of each source as a Batch records it, since the user may edit the file before the Batch ends."""

    def __init__(self, root: Path, record: Path) -> None:
        self._root = root
        self._kept = SourceTexts(record)
        self._new: dict[SourceUse, str] = {}
        self._looked_at: set[str | None] = set()  # fingerprints

    def collect(self, uses: Iterable[SourceUse]) -> None:
        for source, fingerprint, _, _ in uses:
            if fingerprint is None:  # it turns out to be the Batch's own output
                self._new = {use: text for use, text in self._new.items() if use.source != source}
            elif fingerprint not in self._looked_at and len(self._new) < _MOST_NEW_TEXTS:
                if _SECRET_FILE.search(source.name) or self._kept.has(fingerprint):
                    continue
                if source.kind in ("file", "params"):
                    self._looked_at.add(fingerprint)
                text = read_small_text(self._root, source, fingerprint)
                if text is not None:
                    self._new[SourceUse(source, fingerprint)] = text

    def write(self, masker: Masker) -> None:
        """Keep the texts, at the Batch's end, when most of its secrets are known. A full disk costs only the diffs."""
        masker.refresh()
        with suppress(OSError):
            for use, text in self._new.items():
                assert use.fingerprint
                self._kept.add(use.fingerprint, mask_written_secrets(masker.text(text)).encode())
