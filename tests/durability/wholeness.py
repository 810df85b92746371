"""What must hold of a Record and a site, whatever has happened to them. All of it runs in this process."""

import html
import posixpath
import re
from tempfile import TemporaryDirectory

from harness import files_of, strict_json

from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.record.upkeep import verify
from evalstand.results.attempts import shards_of
from evalstand.results.facts import FactReader
from evalstand.site.build import BuildOptions, Stage, build
from evalstand.site.reading import Site, whole_run

_LINK = re.compile(r'(?:href|src)="([^"#?]+)')
_SCRIPT = re.compile(r"runs/run-\w+/[\w-]+\.js\b")


def built(project, out=None, last=Stage.HTML, **choice):
    about = Project(project.root, project.record)
    return build(
        about, Catalog.read(project.record), out or project.site, BuildOptions(**choice), last, is_shared=not out
    )


def problems(project):
    return verify(Catalog.read(project.record)).problems


def published(project):
    return [run.id for run in Catalog.read(project.record).published]


def assert_builds_as_if_clean(project, **choice):
    built(project, **choice)
    with TemporaryDirectory(dir=project.root.parent) as folder:
        built(project, clean := project.root.parent / folder, **choice)
        assert files_of(project.site) == files_of(clean)


def assert_gives_the_records_results(project):
    """However the site stores a Run, `show --json` and `/api` get from it what the Record holds."""
    site, catalog = Site(project.site, record=project.record), Catalog.read(project.record)
    with SlotReader(catalog) as slots:
        for run in catalog.sealed.values():
            summary, shards = site.run(run.id)
            recorded = shards_of(FactReader(slots), run)
            assert b"".join(whole_run(summary, shards)) == b"".join(whole_run(summary, recorded))


def assert_site_is_whole(site):
    """All that a reader can reach from the first page, or from the list of Runs, is there and is complete."""
    files = files_of(site)
    pending, reached = ["index.html", "api/runs.json", "api/current.json"], set()
    while pending:
        reached.add(path := pending.pop())
        text, found = files[path].decode(), []
        if path.endswith(".html"):
            assert text.rstrip().endswith("</html>")
            found = [posixpath.normpath(posixpath.join(path, "..", html.unescape(to))) for to in _LINK.findall(text)]
            found += _SCRIPT.findall(text)
        elif path.endswith(".json"):
            document = strict_json(text)
            found = document.get("shards", [])
            found += [path for shard in document.get("compact_shards", []) for path in shard.values() if path]
            found += [f"api/runs/{run['id']}.json" for run in document["runs"]] if path == "api/runs.json" else []
        assert not set(found) - set(files), f"{path} leads to {set(found) - set(files)}"
        pending += set(found) - reached - set(pending)
