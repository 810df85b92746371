"""The JSON of a project's own pages: its notes, and what its report file makes of the Sample."""

from functools import partial
from pathlib import Path

from evalstand.base.project import Project
from evalstand.base.sources import Source, fingerprint
from evalstand.report import paths
from evalstand.report.blocks import Page
from evalstand.report.projections import Document, result_of
from evalstand.site.notes import note_files, note_pages
from evalstand.site.targets.runs import Files, joined, json_files
from evalstand.site.targets.sample import SampleTargets

_FILE = "the file "


class CustomTargets:
    def __init__(self, sample: SampleTargets, project: Project, notes: tuple[str, ...], report: Path | None) -> None:
        self.sample, self._project, self._notes, self._report = sample, project, notes, report
        self.pages: list[Document] = []  # the title and the paths of each
        self.watched: list[str] = []  # the files that the report used
        self.warnings: list[str] = []

    def build(self) -> None:
        runs, lists = self.sample.runs, []
        if self._notes:
            files, self.warnings = note_files(self._project, self._notes)
            lists.append(path := "api/pages/notes.json")
            runs.target("custom: notes", self._of_files(files), lambda: _files(path, note_pages(self._project, files)))
        if self._report and not runs.scores_only:  # its pages may hold any text
            name, file = "custom: report", self._project.relative(self._report)
            earlier = [each.removeprefix(_FILE) for each in runs.builder.earlier_inputs(name) if each.startswith(_FILE)]
            inputs = {"the Sample": joined(each.digest for each in self.sample.subjects.values()), "--report": file}
            inputs |= self._of_files([file, *earlier])
            lists.append("api/pages/report.json")
            runs.target(name, inputs, partial(self._report_files, lists[-1], self._report, inputs))
            self.watched += [
                str(self._project.root / each.removeprefix(_FILE)) for each in inputs if each.startswith(_FILE)
            ]
        self.pages = [page for each in reversed(lists) for page in runs.builder.document(each)["pages"]]
        inputs = {"the lists": joined(runs.made[each] for each in lists)}
        runs.target("custom: pages", inputs, lambda: json_files((paths.PAGES, {"pages": self.pages})))

    def _of_files(self, files: list[str]) -> dict[str, str]:
        return {f"{_FILE}{file}": fingerprint(self._project.root, Source("file", file)) for file in sorted(set(files))}

    def _report_files(self, path: str, report: Path, inputs: dict[str, str]) -> Files:
        from evalstand.report.custom import Sample, Unfilled, attempt_of
        from evalstand.site.report_file import pages_of

        reader, attempts, unfilled = self.sample.runs.reader, [], []
        needs = ("case", "output", "error", "scores", "usage")
        for label, subject in self.sample.subjects.items():
            for slot in subject.slots():
                if slot.attempt is None:
                    unfilled.append(Unfilled(label, slot.eval, slot.case_id, slot.repeat))
                    continue
                link = paths.run_link(slot.run_id, slot.ordinal)
                own, *earlier = (
                    result_of(slot._replace(attempt=each), reader.attachments(each, needs), slot.ordinal)
                    for each in (slot.attempt, *slot.retried)
                )
                attempts.append(attempt_of(label, own, link, [attempt_of(label, each, link) for each in earlier]))
        pages, used = pages_of(report, Sample(attempts, unfilled), self._project)
        others = {name: value for name, value in inputs.items() if not name.startswith(_FILE)}
        inputs.clear()
        inputs |= others | self._of_files(used)
        return _files(path, pages)


def _files(path: str, pages: list[Page]) -> Files:
    from evalstand.report.block_data import to_data

    listed = [
        {
            "title": page.title,
            "path": page.path,
            "json": f"api/{page.path.removesuffix('.html')}.json",
            "section": page.section,
        }
        for page in pages
    ]
    return json_files(
        *((each["json"], to_data(page)) for each, page in zip(listed, pages, strict=True)), (path, {"pages": listed})
    )
