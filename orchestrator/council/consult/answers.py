"""Putting consultants' answers, and what they used, side by side."""

import re

from orchestrator.domain.consultations import Consensus, ConsultResult, Perspective, Telemetry
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.results import Status
from orchestrator.domain.supervision import Tally
from orchestrator.experts.consultant import ConsultantJob
from orchestrator.support.text import valid_unicode


def telemetry_of(tally: Tally, seconds: float, tool_budget: int | None) -> Telemetry:
    usage, ending = tally.usage, tally.finish_reason
    return Telemetry(
        duration_s=round(seconds, 2),
        tokens_in=usage.input_tokens,
        tokens_out=usage.output_tokens,
        api_calls=usage.requests,
        cost_usd=None if usage.cost_usd is None else round(usage.cost_usd, 8),
        tool_rounds_used=tally.tool_rounds,
        tool_rounds_budget=tool_budget,
        files_read=tuple(map(valid_unicode, tally.files_read)),
        paths_listed=tuple(map(valid_unicode, tally.paths_listed)),
        tool_calls={valid_unicode(name): count for name, count in tally.tool_calls.items()},
        finish_reason=ending,
        truncated=ending == "length" if ending else None,
        tokens_estimated=usage.estimated or None,
        cached_share=usage.cached_share,
    )


def result_of(
    answers: tuple[Perspective, ...], warnings: tuple[str, ...], seconds: float
) -> ConsultResult:
    spent = [answer.telemetry for answer in answers]
    costs = [one.cost_usd for one in spent if one.cost_usd is not None]
    unpriced = sum(one.cost_usd is None and one.tokens_in > 0 for one in spent)
    succeeded = sum(answer.status == "ok" for answer in answers)
    pending = sum(answer.status == "pending" for answer in answers)
    consensus = Consensus(
        models_queried=len(answers),
        models_succeeded=succeeded,
        models_failed=len(answers) - succeeded - pending,
        models_pending=pending or None,
        wall_clock_s=round(seconds, 2),
        total_tokens_in=sum(one.tokens_in for one in spent),
        total_tokens_out=sum(one.tokens_out for one in spent),
        total_cost_usd=round(sum(costs), 8) if costs else None,
        models_unpriced=unpriced if costs and unpriced else None,
        tokens_estimated=any(one.tokens_estimated for one in spent) or None,
    )
    return ConsultResult(
        status=Status.SUCCESS if succeeded else Status.FAILED,
        summary=f"{succeeded} of {len(answers)} answered.",
        perspectives=answers,
        consensus=consensus,
        warnings=warnings or None,
    )


def anonymised(text: str, model: ModelSpec, job: ConsultantJob, is_answer: bool) -> str:
    """In an answer, a name that the caller used is subject matter: hiding it would give it away."""
    names = [model.key, model.model_id, model.name]
    if is_answer:
        names = [n for n in names if len(n) > 1 and n not in job.question and n not in job.context]
    else:
        names += [model.account, model.provider]
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.sub(rf"(?<!\w)(?:{pattern})(?!\w)", lambda _: str(model.code_name), text)
