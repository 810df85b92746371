"""What someone who labels in the terminal or in a sheet reads of an agent's work, beside its output."""

from typing import NamedTuple

from evalstand.report.details import case_details
from evalstand.results.documents import AttemptResult


class AgentTexts(NamedTuple):
    """Each is empty where the result has none."""

    conversation: str
    changed_files: str


def agent_texts(result: AttemptResult) -> AgentTexts:
    details = case_details(result, None)
    return AgentTexts(
        conversation="\n".join(f"{message.label}: {message.text}" for message in details.conversation),
        changed_files="\n".join(f"{file.label}\n{file.text}" for file in details.diff),
    )
