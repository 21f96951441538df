"""From what an expert says at the end to a Report."""

import re
from contextlib import suppress

from pydantic import ValidationError

from orchestrator.domain.json_in_text import objects_in
from orchestrator.domain.results import ExpertReport, FailureType, Status
from orchestrator.experts.control_tools import SUMMARY_LIMIT, Finish, Stop

_OBJECT_START = re.compile(r'\{\s*"')
_LONGEST_SIGN_OFF = 200
_PIECE, _OVERLAP = 1_950, 50
_FILLER = re.compile(
    r"\W*(\w?|n/?a|none|null|todo|tbd|test(ing)?|placeholder|reason|string|stop|done|unknown|x+)\W*",
    re.IGNORECASE,
)


def finished(form: Finish) -> ExpertReport:
    status = Status(form.status)
    failure = None if status is Status.SUCCESS else FailureType.REASONING_FAILURE
    return ExpertReport(
        status, form.summary, form.findings, form.risks, form.recommended_next_action, failure
    )


def stopped(form: Stop) -> ExpertReport:
    return ExpertReport(
        Status.PARTIAL,
        form.reason,
        form.findings,
        form.risks,
        form.recommended_next_action,
        FailureType.MISSING_CONTEXT,
        stopped_by_expert=True,
    )


def answered(text: str) -> ExpertReport:
    """A reader's plain answer. What the summary has no room for goes on in the findings."""
    starts = range(SUMMARY_LIMIT - _OVERLAP, len(text), _PIECE) if len(text) > SUMMARY_LIMIT else ()
    rest = [f"(continued) …{text[start : start + _PIECE]}…" for start in starts]
    return finished(Finish(summary=text, findings=tuple(rest)))


def is_filler(form: Stop) -> bool:
    return bool(_FILLER.fullmatch(form.reason))


def report_in_prose(text: str) -> ExpertReport | None:
    """The JSON object that the text ends with, if it has the shape of `finish`."""
    for start, end, candidate in reversed(list(objects_in(text, _OBJECT_START))):
        if len(text) - end > _LONGEST_SIGN_OFF:
            break
        # An answer may quote any JSON; a report has its status, or is all that was said.
        if "status" in candidate or text[:start].strip("` \n") in ("", "json"):
            with suppress(ValidationError):
                return finished(Finish.model_validate(candidate))
    return None
