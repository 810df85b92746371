"""`--shard I/N`: which cases are this machine's."""

import re
from hashlib import blake2b
from typing import NamedTuple

from evalstand.base.errors import UsageError


class Shard(NamedTuple):
    number: int  # from 1
    of: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise UsageError(f"--shard {text!r} must be I/N, with I from 1 to N: 1/4 is the first of four shards.")
        return cls(int(found[1]), int(found[2]))

    def has(self, eval_name: str, case_id: str) -> bool:
        """By name alone, so that a new case moves no other, and a case's repeats and Experiments stay together."""
        digest = blake2b(f"{eval_name}\0{case_id}".encode(errors="surrogatepass"), digest_size=8).digest()
        return int.from_bytes(digest) % self.of == self.number - 1

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"
