"""Where each page and document lies in a site. No path holds a user's text as it was typed."""

import re

from evalstand.base.sources import digest

OVERVIEW, COMPARISONS, HISTORY, ABOUT = "index.html", "compare/index.html", "history.html", "about.html"
CURRENT, RUNS, PAGES = "api/current.json", "api/runs.json", "api/pages.json"


def key_of(*names: str) -> str:
    return digest("\0".join(names).encode(errors="surrogatepass"))[:10]


def slug_of(*names: str) -> str:
    """Readable, and distinct even for names that differ only in case or punctuation."""
    return "-".join([*re.findall("[a-z0-9]+", " ".join(names).lower()[:48]), key_of(*names)[:6]])


def run_json(run_id: str) -> str:
    return f"api/runs/{run_id}.json"


def run_link(run_id: str, ordinal: int | None = None) -> str:
    return f"runs/{run_id}/index.html{'' if ordinal is None else f'#case={ordinal}'}"


def comparison_key(a: str, b: str) -> str:
    """Of two Runs' ids, or two Experiments' keys."""
    return f"{a.removeprefix('run-')}--{b.removeprefix('run-')}"


def comparison_json(key: str) -> str:
    return f"api/compare/{key}.json"


def comparison_link(key: str) -> str:
    return f"compare/{key}.html"


def sides_link(eval_name: str) -> str:
    return f"cases/{key_of(eval_name)}.html"


def experiment_json(name: str) -> str:
    return f"api/current/{key_of(name)}.json"


def batch_json(batch_id: str) -> str:
    return f"api/batches/{batch_id}.json"
