"""An Inspect log: one task on one model. A `.json` log is read as it is, and a `.eval` by Inspect's own reader."""

from collections.abc import Iterator
from math import isnan
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.interop.drafts import Drafts
from evalstand.interop.inspect_events import Json, Transcript, message_of, reply_of
from evalstand.interop.outcomes import About, Mark, Outcome, amount, moment, seconds
from evalstand.models import describe_error
from evalstand.tables.sources import Source

_MOST_EPOCHS = 100_000
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}  # correct, partial, incorrect, no answer
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_NOT_PARAMS = ("max_connections", "max_retries", "timeout", "extra_headers")  # headers may hold a key


def is_log(document: Json) -> bool:
    return isinstance(document.get("eval"), dict) and "task" in document["eval"] and "status" in document


def read_archive(source: Source, drafts: Drafts) -> None:
    from zipfile import ZipFile

    from evalstand.tables.archives import require_modest_archive

    try:
        with ZipFile(source.path) as archive:
            require_modest_archive(source.name, archive, source.path.stat().st_size)
    except UsageError:
        raise
    except Exception:  # zipfile raises a dozen kinds
        raise UsageError(
            f"{source.name} is cut off, or is not an Inspect log: it is no whole zip file. Copy it again."
        ) from None
    try:
        from inspect_ai.log import read_eval_log
    except ImportError:
        raise UsageError(
            f"{source.name} needs Inspect to read it. Install evalstand's `inspect` extra (pip install inspect-ai), "
            "or import the file that this writes: inspect log convert --to json --output-dir DIR FILE"
        ) from None
    try:
        log = read_eval_log(str(source.path), format="eval")
    except Exception as error:  # its zip, Zstandard and validation libraries each have their own
        said = describe_error(error).partition("\n")[0]
        raise UsageError(f"{source.name} is damaged, or is not an Inspect log ({said}). Copy it again.") from None
    document = log.model_dump(mode="json", exclude_none=True, exclude={"samples", "reductions"})
    samples = (each.model_dump(mode="json", exclude_none=True) for each in log.samples or ())
    read(source, document | {"samples": samples}, drafts)


def read(source: Source, document: Json, drafts: Drafts) -> None:
    if document["status"] not in ("success", "error"):
        raise UsageError(
            f"{source.name} is of an eval that did not finish (its status is {document['status']!r}), so it holds only "
            "the samples that happened to end first. Complete it with `inspect eval-retry`, and import that log."
        )
    spec, draft = document["eval"], drafts.start(_about(document))
    for case_id in spec["dataset"].get("sample_ids") or ():
        draft.expect(str(case_id))
    if (epochs := spec["config"].get("epochs") or 1) > _MOST_EPOCHS:
        raise UsageError(f"{source.name} has {epochs:,} epochs, and at most {_MOST_EPOCHS:,} can be imported.")
    draft.repeats.update(range(1, epochs + 1))
    for sample in document.get("samples") or ():
        draft.add(_outcome(source, sample, spec["created"]))
    if len(draft.repeats) > 1 and (reducers := set(spec["config"].get("epochs_reducer") or ()) - {"mean"}):
        drafts.warnings.append(
            f"{source.name}: Inspect reduced the epochs by {', '.join(sorted(reducers))}. Here they are averaged."
        )


def _about(document: Json) -> About:
    spec, revision = document["eval"], document["eval"].get("revision") or {}
    settings = (document.get("plan") or {}).get("config", {}) | spec.get("model_generate_config", {})
    settings = {name: value for name, value in settings.items() if name not in _NOT_PARAMS and value is not None}
    failure = (document.get("error") or {}).get("message", "an error")
    return About(
        tool="Inspect",
        name=spec["model"],
        eval=spec["task"],
        tool_version=spec.get("packages", {}).get("inspect_ai"),
        id=spec.get("eval_id") or spec.get("task_id"),
        started_at=seconds(spec["created"]),
        finished_at=seconds(document["stats"].get("completed_at")),
        model=spec["model"],
        params=settings | spec.get("task_args", {}),
        git_sha=revision.get("commit"),
        git_dirty=revision.get("dirty"),
        stopped_because=f"Inspect stopped at {failure}." if document["status"] == "error" else None,
    )


def _outcome(source: Source, sample: Json, created: str) -> Outcome:
    transcript, error = Transcript(sample, moment(sample.get("started_at") or created)), sample.get("error")
    given = sample["input"] if isinstance(sample["input"], str) else list(map(message_of, sample["input"]))
    total = amount(sample.get("total_time"))
    return Outcome(
        place=f"{source.name} sample {sample['id']!r} epoch {sample['epoch']}",
        case_id=str(sample["id"]),
        repeat=sample["epoch"],
        input={"question": given, "choices": sample["choices"]} if sample.get("choices") else given,
        expected=sample.get("target") or None,
        metadata=dict(transcript.as_declared().get("metadata") or {}),
        output=reply_of(sample.get("output") or {}),
        marks=[mark for name, score in (sample.get("scores") or {}).items() for mark in _marks(name, score)],
        error=error and error["message"],
        error_frames=[error["traceback"].rstrip()] if error and error.get("traceback") else [],
        started_at=seconds(sample.get("started_at")),
        latency_ms=transcript.solving_ms() or (total and total * 1000),
        trace=transcript.nodes(),
    )


def _marks(scorer: str, score: Json) -> Iterator[Mark]:
    details = {"reason": score.get("explanation"), "answer": score.get("answer")}
    details = {name: text for name, text in details.items() if text} | (score.get("metadata") or {})
    value = score.get("value")
    values = {f"{scorer}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {scorer: value}
    for name, each in values.items():
        yield _mark(name, each)._replace(metadata=details)


def _mark(name: str, value: Any) -> Mark:
    """Grades and booleans are verdicts, and partial credit is not a pass. A number is a value alone."""
    if isinstance(value, bool):
        return Mark(name, float(value), value)
    if isinstance(value, str):
        if (graded := _GRADES.get(value, _WORDS.get(value.lower()))) is not None:
            return Mark(name, graded, graded == 1)
        if value.replace(".", "", 1).isdecimal():
            return Mark(name, float(value))
    if value is None or (isinstance(value, float) and isnan(value)):
        return Mark(name, None, error="Inspect left it unscored.")
    return Mark(name, value)
