"""A project's Markdown notes as pages."""

import posixpath
import re
from collections.abc import Sequence
from glob import glob

from evalstand.base.files import read_text
from evalstand.base.project import Project
from evalstand.report import paths
from evalstand.report.blocks import Markdown, Page

_FRONT_MATTER = re.compile(r"---\n\w[\w-]*:.*?\n---\n", re.DOTALL)
_COMMENT_OR_CODE = re.compile(r"(`+).+?\1|<!--.*?-->", re.DOTALL)
_TITLE = re.compile(r"\s*(?:# +(.+?)[ #]*|(\S.*)\n=+ *)(?:\n|$)")


def note_files(project: Project, patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    """The files, from the project's root, and a warning for each pattern that has none. A folder gives its `.md`."""
    files, warnings = [], []
    for pattern in patterns:
        whole = f"{pattern}/**/*.md" if (project.root / pattern).is_dir() else pattern
        names = [pattern] if (project.root / pattern).is_file() else glob(whole, root_dir=project.root, recursive=True)  # noqa: PTH207
        found = sorted(project.relative(path) for name in names if (path := project.root / name).is_file())
        files += found
        warnings += [f"The setting notes names {pattern!r}, but no file fits it."] * (not found)
    return list(dict.fromkeys(files)), warnings


def note_pages(project: Project, files: Sequence[str]) -> list[Page]:
    """A note's first heading is its title. Its links to other notes lead to their pages."""
    places = {file: f"notes/{paths.slug_of(file.removesuffix('.md'))}.html" for file in files}
    pages = []
    for file, place in places.items():
        text = "\n".join(read_text(project.root / file).splitlines())
        text = text[front.end() :] if (front := _FRONT_MATTER.match(text)) else text
        text = _COMMENT_OR_CODE.sub(lambda found: found[0] if found[1] else "", text)
        title = posixpath.splitext(posixpath.basename(file))[0]
        if heading := _TITLE.match(text):
            title, text = heading[1] or heading[2], text[heading.end() :]
        links = {posixpath.relpath(other, posixpath.dirname(file) or "."): page for other, page in places.items()}
        pages.append(
            Page(
                title,
                [Markdown(text, {name: page for name, page in links.items() if name in text.replace("%20", " ")})],
                path=place,
            )
        )
    return pages
