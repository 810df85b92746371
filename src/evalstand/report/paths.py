"""Name the place of each page and document in a site, from the site's root.

No path holds a user's text as it was typed, since a name may have any character in it.
"""

import re

from evalstand.base.sources import digest

# Pages
OVERVIEW = "index.html"
COMPARISONS = "compare/index.html"
TWO_RUNS = "compare/runs.html"
HISTORY = "history.html"
ABOUT = "about.html"
LABELLING = "label.html"

# Documents
CURRENT = "api/current.json"
RUNS = "api/runs.json"
CHANGES = "api/changes.json"
PAGES = "api/pages.json"


def key_of(*names: str) -> str:
    """Return a short digest of some names, which is safe in a path or a URL."""
    return digest("\0".join(names).encode(errors="surrogatepass"))[:10]


def slug_of(*names: str) -> str:
    """Return a readable file name, which is distinct even for names that differ only in case or punctuation."""
    words = re.findall("[a-z0-9]+", " ".join(names).lower()[:48])
    return "-".join([*words, key_of(*names)[:6]])


def run_json(run_id: str) -> str:
    return f"api/runs/{run_id}.json"


def run_link(run_id: str, ordinal: int | None = None) -> str:
    """Link to a Run's page, with one case open if its ordinal is given."""
    page = f"runs/{run_id}/index.html"
    return page if ordinal is None else f"{page}#case={ordinal}"


def comparison_key(a: str, b: str) -> str:
    """Name the comparison of two Runs by their ids, or of two Experiments by their keys."""
    return f"{a.removeprefix('run-')}--{b.removeprefix('run-')}"


def comparison_json(key: str) -> str:
    return f"api/compare/{key}.json"


def comparison_link(key: str) -> str:
    return f"compare/{key}.html"


def sides_link(eval_name: str) -> str:
    """Link to the page that shows an Eval's cases side by side."""
    return f"cases/{key_of(eval_name)}.html"


def experiment_json(name: str) -> str:
    return f"api/current/{key_of(name)}.json"


def batch_json(batch_id: str) -> str:
    return f"api/batches/{batch_id}.json"
