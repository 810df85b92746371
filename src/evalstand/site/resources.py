"""Our own files that a site is made from: code, templates and static assets."""

from base64 import b64encode
from functools import cache
from pathlib import Path

from evalstand.base.files import read_text
from evalstand.base.sources import Source, digest, fingerprint

_PACKAGE = Path(__file__).parent.parent
_STYLES = ("report.css", "charts.css", "cases.css")
_SCRIPTS = (
    "dom.js",
    "shards.js",
    "values.js",
    "evidence.js",
    "attempt.js",
    "grid.js",
    "cases.js",
    "sides.js",
    "page.js",
)


def resource_folder(name: str) -> Path:
    """A wheel holds `templates` and `static` inside the package. A checkout holds them at its root."""
    return _PACKAGE / name if (_PACKAGE / name).is_dir() else _PACKAGE.parent.parent / name


def _digest_files(files: list[Path]) -> str:
    return digest(b"\0".join(file.read_bytes() for file in sorted(files)))


@cache
def code_digest() -> str:
    """Return a digest of every module of evalstand, so that no edit of ours can leave a site out of date."""
    return _digest_files(list(_PACKAGE.rglob("*.py")))


def templates_digest(own: Path | None) -> str:
    """Ours and the project's `own`, with the versions of the libraries that render them."""
    ours = _digest_files(list(resource_folder("templates").glob("*.html")))
    sources = [Source("package", "jinja2"), Source("package", "markdown_it_py"), *[Source("glob", "*")] * bool(own)]
    return digest(" ".join([ours, *(fingerprint(own or _PACKAGE, source) for source in sources)]).encode())


def assets(own: Path | None) -> dict[str, bytes]:
    """What every page loads, by name. A project's `custom.css` follows our styles."""
    static = resource_folder("static")
    icon = (static / "icon.svg").read_bytes()
    styles = [(static / name).read_bytes() for name in _STYLES]
    styles.append(b':root { --icon: url("data:image/svg+xml;base64,%s"); }\n' % b64encode(icon))
    if own and (own / "custom.css").is_file():
        styles.append(read_text(own / "custom.css").encode())
    script = b"\n".join((static / name).read_bytes() for name in _SCRIPTS)
    return {"report.css": b"\n".join(styles), "report.js": script, "icon.svg": icon}
