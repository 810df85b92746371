"""The built-in scorers: for text, numbers, multiple choice, JSON and retrieval, and judges that ask a model.

Code in this package keeps to four rules:

- The runner calls a built-in scorer on its event loop, so each takes time linear in the output. That is why many
  patterns use possessive quantifiers (`*+`, `++`), which never backtrack. The user's own pattern has no such bound,
  nor has a schema's `unevaluatedItems` or `unevaluatedProperties`.
- Most eval files import this package, so its modules and heavy libraries are imported, and patterns compiled, on
  first use.
- `authoring.scoring` knows a built-in scorer by its module's prefix, and a function that makes one by the return
  annotation `Scorer`. The function that it makes has the same name, since that names the scores.
- A bad output fails. A missing or unusable expected value is the dataset's fault, so it gives an errored score;
  `exact` and `contains` say where they differ.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from evalstand.authoring.scoring import Scorer, scorer

if TYPE_CHECKING:
    from evalstand.scorers.alternatives import any_of
    from evalstand.scorers.choice import multiple_choice
    from evalstand.scorers.fuzzy import levenshtein, ratio
    from evalstand.scorers.json_field import json_fields, parse_object
    from evalstand.scorers.llm import factuality, faithfulness, judge, relevance
    from evalstand.scorers.numeric import close_to, last_number, parse_number
    from evalstand.scorers.pairwise import preference
    from evalstand.scorers.retrieval import mrr, ndcg_at, precision_at, recall_at
    from evalstand.scorers.schema import json_schema
    from evalstand.scorers.text import contains, exact, normalised_exact, regex_match

__all__ = [
    "Scorer",
    "any_of",
    "close_to",
    "contains",
    "exact",
    "factuality",
    "faithfulness",
    "json_fields",
    "json_schema",
    "judge",
    "last_number",
    "levenshtein",
    "mrr",
    "multiple_choice",
    "ndcg_at",
    "normalised_exact",
    "parse_number",
    "parse_object",
    "precision_at",
    "preference",
    "ratio",
    "recall_at",
    "regex_match",
    "relevance",
    "scorer",
]

_NAMES_BY_MODULE = {
    "alternatives": ["any_of"],
    "choice": ["multiple_choice"],
    "fuzzy": ["levenshtein", "ratio"],
    "json_field": ["json_fields", "parse_object"],
    "llm": ["factuality", "faithfulness", "judge", "relevance"],
    "numeric": ["close_to", "last_number", "parse_number"],
    "pairwise": ["preference"],
    "retrieval": ["mrr", "ndcg_at", "precision_at", "recall_at"],
    "schema": ["json_schema"],
    "text": ["contains", "exact", "normalised_exact", "regex_match"],
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        """Import a scorer, or one of the modules, on first use."""
        if name in _NAMES_BY_MODULE:
            return import_module(f"{__name__}.{name}")
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
