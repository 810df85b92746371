"""Which of the sources that a Batch used count for which Eval of a Run."""

from collections.abc import Iterator

from evalstand.base.sources import Source
from evalstand.runner.observer import Observer


class Attribution:
    """Whatever was read counts for every Eval, since a memoised loader reads only once.

    The exceptions are the eval and experiment files: each counts for the Evals that it declares or that import it.
    """

    def __init__(self, observer: Observer, declaring: set[Source], own: list[set[Source]]) -> None:
        self._observer, self._declaring, self._own = observer, declaring, own
        self._given = 0
        self._versions: list[tuple[Source, str]] = []  # of the declaring files
        self._attributed: set[tuple[Source, str, int]] = set()

    @property
    def has_news(self) -> bool:
        return self._given != len(self._observer.seen)

    def news(self) -> Iterator[tuple[Source, str | None, list[int] | None]]:
        """What has not been given yet: a source, its fingerprint, and its Evals' indexes (None for all)."""
        fresh = self._observer.seen[self._given :]
        self._given += len(fresh)
        for source, value in fresh:
            if source in self._declaring and value is not None:
                self._versions.append((source, value))
            else:
                yield source, value, None
        if not any(source in self._observer.imports for source, _ in fresh):
            return
        for index, own in enumerate(self._own):
            reached = self._reached_from(own)
            for source, value in self._versions:
                if source in reached and (source, value, index) not in self._attributed:
                    self._attributed.add((source, value, index))
                    yield source, value, [index]

    def _reached_from(self, own: set[Source]) -> set[Source]:
        # Importing a module that is already loaded raises no event, so this goes by the names in import lines.
        imports = dict(self._observer.imports)
        reached = own | (imports.keys() - self._declaring)
        while True:
            words = set().union(*(imports.get(source, ()) for source in reached))
            more = {each for each in self._declaring - reached if each.name.rpartition("/")[2][:-3] in words}
            if not more:
                return reached
            reached |= more
