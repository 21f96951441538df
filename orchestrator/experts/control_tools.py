"""The tools by which a delegated expert reports and asks. Long text is clamped, not refused."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ValidationError, model_validator

from orchestrator.domain.json_in_text import objects_in
from orchestrator.domain.results import ExpertReport, FailureType, Judgement, Status
from orchestrator.domain.roles import Role
from orchestrator.domain.tools import ToolSpec
from orchestrator.domain.wire import Wire
from orchestrator.support.text import clamp, first_few, valid_unicode

SUMMARY_LIMIT = 4_000
_MAX_ITEMS = 20
_OBJECT_START = re.compile(r'\{\s*"')
_LONGEST_SIGN_OFF = 200
_PIECE, _OVERLAP = 1_950, 50
_FILLER = re.compile(
    r"\W*(\w?|n/?a|none|null|todo|tbd|test(ing)?|placeholder|reason|string|stop|done|unknown|x+)\W*",
    re.IGNORECASE,
)


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return valid_unicode(text).strip()


def _as_list(value: Any) -> list[Any]:
    """Models also send one item alone, or the whole list as a string of JSON."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return [value]
    return list(value) if isinstance(value, list | tuple) else [value]


def _items(limit: int, value: Any) -> list[str]:
    items = [clamp(text, limit) for text in map(_text, _as_list(value)) if text]
    return items if len(items) <= _MAX_ITEMS else first_few(items, _MAX_ITEMS - 1)


def _clamped(limit: int) -> BeforeValidator:
    return BeforeValidator(lambda value: clamp(_text(value), limit))


def _options(value: Any) -> list[Any]:
    return [{"label": item} if isinstance(item, str) else item for item in _as_list(value)[:4]]


def _two_or_none(options: tuple["DecisionOption", ...]) -> tuple["DecisionOption", ...]:
    if len(options) == 1:
        raise ValueError("one option is no choice; give two to four")
    return options


Findings = Annotated[tuple[str, ...], BeforeValidator(partial(_items, 2_000))]
Notes = Annotated[tuple[str, ...], BeforeValidator(partial(_items, 500))]
Claim = Annotated[
    Literal["success", "partial", "failed"], BeforeValidator(lambda status: str(status).lower())
]


class Form(Wire):
    """The arguments of a control tool. A blank one counts as not given."""

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {k: v for k, v in data.items() if v is not None and str(v).strip()}


class Finish(Form):
    """The arguments of `finish`."""

    summary: Annotated[str, _clamped(SUMMARY_LIMIT)]
    status: Claim = "success"
    findings: Findings = ()
    risks: Findings = ()
    recommended_next_action: Annotated[str | None, _clamped(1_000)] = None


class FinishWithJudgement(Finish):
    """The arguments of `finish` for a role that judges."""

    judgement: Annotated[Judgement, BeforeValidator(lambda word: str(word).strip().lower())] = (
        Judgement.UNSURE
    )


class Stop(Form):
    """The arguments of `report_and_stop`."""

    reason: Annotated[str, _clamped(SUMMARY_LIMIT)]
    findings: Notes = ()
    risks: Notes = ()
    recommended_next_action: Annotated[str | None, _clamped(1_000)] = None

    @property
    def is_filler(self) -> bool:
        return bool(_FILLER.fullmatch(self.reason))


class DecisionOption(Form):
    """One answer that the host may choose."""

    label: Annotated[str, _clamped(120)]
    description: Annotated[str | None, _clamped(500)] = None


class DecisionRequest(Form):
    """The arguments of `request_decision`."""

    question: Annotated[str, _clamped(2_000)]
    options: Annotated[
        tuple[DecisionOption, ...], BeforeValidator(_options), AfterValidator(_two_or_none)
    ] = ()
    allow_other: bool = True
    context: Annotated[str | None, _clamped(4_000)] = None


class ToolRequest(Form):
    """The arguments of `request_tool`."""

    tool: Annotated[str, _clamped(60)]
    reason: Annotated[str, _clamped(2_000)] = "No reason was given."


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)[:1]}


_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_STATUS = {**_TEXT, "enum": ["success", "partial", "failed"]}
_JUDGEMENT = {**_TEXT, "enum": [judgement.value for judgement in Judgement]}
_OPTIONS = {"type": "array", "items": _object(label=_TEXT, description=_TEXT)}
_REPORT = {"findings": _TEXTS, "risks": _TEXTS, "recommendedNextAction": _TEXT}

_CONTROL_TOOLS: dict[type[Form], ToolSpec] = {
    Finish: ToolSpec(
        "finish",
        "End the task with your report. Call it alone, after you have seen your other results.",
        _object(summary=_TEXT, status=_STATUS, **_REPORT),
    ),
    Stop: ToolSpec(
        "report_and_stop",
        "Give up because something you need is missing. Say exactly what.",
        _object(reason=_TEXT, **_REPORT),
    ),
    DecisionRequest: ToolSpec(
        "request_decision",
        "Ask your host to choose among 2-4 options, when only they can know.",
        _object(question=_TEXT, options=_OPTIONS, allowOther={"type": "boolean"}, context=_TEXT),
    ),
    ToolRequest: ToolSpec(
        "request_tool",
        "Ask your host for a tool that needs approval.",
        _object(tool=_TEXT, reason=_TEXT),
    ),
}
FORMS = {spec.name: form for form, spec in _CONTROL_TOOLS.items()}
_FINISH_WITH_JUDGEMENT = replace(
    _CONTROL_TOOLS[Finish],
    parameters=_object(summary=_TEXT, judgement=_JUDGEMENT, status=_STATUS, **_REPORT),
)


def specs_for(role: Role) -> tuple[ToolSpec, ...]:
    own: dict[type[Form], ToolSpec] = {Finish: _FINISH_WITH_JUDGEMENT} if role.judges else {}
    return tuple((_CONTROL_TOOLS | own).values())


def form_for(tool: str, role: Role) -> type[Form]:
    return _finish_form(role) if FORMS[tool] is Finish else FORMS[tool]


def _finish_form(role: Role) -> type[Finish]:
    return FinishWithJudgement if role.judges else Finish


def report_of(form: Finish | Stop) -> ExpertReport:
    judgement = form.judgement if isinstance(form, FinishWithJudgement) else Judgement.UNSURE
    failure: FailureType | None
    if isinstance(form, Stop):
        status, summary, failure = Status.PARTIAL, form.reason, FailureType.MISSING_CONTEXT
    elif judgement is Judgement.REJECT:
        # Models call a rejection `failed`, and a retry could then replace it with an approval.
        status, summary, failure = Status.SUCCESS, form.summary, None
    else:
        status, summary = Status(form.status), form.summary
        failure = None if status is Status.SUCCESS else FailureType.REASONING_FAILURE
    return ExpertReport(
        status=status,
        summary=summary,
        findings=form.findings,
        risks=form.risks,
        recommended_next_action=form.recommended_next_action,
        failure_type=failure,
        stopped_by_expert=isinstance(form, Stop),
        judgement=judgement,
        is_models_summary=True,
    )


def answered(text: str) -> ExpertReport:
    """A reader's plain answer. What the summary has no room for goes on in the findings."""
    starts = range(SUMMARY_LIMIT - _OVERLAP, len(text), _PIECE) if len(text) > SUMMARY_LIMIT else ()
    rest = [f"(continued) …{text[start : start + _PIECE]}…" for start in starts]
    return report_of(Finish(summary=text, findings=tuple(rest)))


def report_in_prose(text: str, role: Role) -> ExpertReport | None:
    """The JSON object that the text ends with, if it has the shape of `finish`."""
    for start, end, candidate in reversed(list(objects_in(text, _OBJECT_START))):
        if len(text) - end > _LONGEST_SIGN_OFF:
            break
        # An answer may quote any JSON; a report has its status, or is all that was said.
        is_report = "status" in candidate or (role.judges and "judgement" in candidate)
        if is_report or text[:start].strip("` \n") in ("", "json"):
            with suppress(ValidationError):
                return report_of(_finish_form(role).model_validate(candidate))
    return None
