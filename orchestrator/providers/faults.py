"""What a provider's error means, from its status and body."""

import html
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from orchestrator.domain.errors import ProviderFault as Fault
from orchestrator.domain.wire import Json
from orchestrator.providers.formats.wire import as_amount, as_count, as_object, as_objects, as_text
from orchestrator.providers.vendors import FaultRule, Quirks

_READ_CHARACTERS = 8000

# The first match wins. Status 200 stands for a failure inside a successful response.
_RULES: tuple[FaultRule, ...] = (
    (r"tool_use_failed|(failed to parse|error parsing) tool call", Fault.MALFORMED_CALL),
    (r"^401 |invalid_api_key|api key not valid|(invalid|incorrect) api.key", Fault.BAD_KEY),
    (r"in_flight_budget", Fault.THROTTLED),
    # A request above a minute's whole allowance (413) never passes; a shorter one would.
    (
        r"^413 |^(?!429).*(context.(length|size|window)|prompt is too long|prompt too long"
        r"|input token count.*exceeds|range of input length|exceeded model token limit"
        r"|maximum prompt length|\bn_ctx\b)",
        Fault.CONTEXT_OVERFLOW,
    ),
    (r"^429 .*(per.?day|\blimit: 0\b)", Fault.OUT_OF_QUOTA),
    (r"^429 .*(per.?min|\b[tr]pm\b)", Fault.THROTTLED),
    (
        r"^402 |insufficient.(quota|balance|credits)|credit.balance|(spend(ing)?|usage).limit"
        r"|available credits|arrearage|freetieronly"
        r"|payment_required|quota.{0,20}exhausted|(plan|daily|weekly|monthly) (quota|limit)",
        Fault.OUT_OF_QUOTA,
    ),
    (r"^429 |rate.limit|slow_down", Fault.THROTTLED),
    (
        r"(not|n't) support (tool|function)|that support tool|enable-auto-tool-choice|--jinja"
        r"|(tools?|function)(.calling|.use)?\W* (is|are) not (supported|enabled)",
        Fault.NO_TOOL_SUPPORT,
    ),
    (r"^403 .*(moderation|flagged)|content_(policy|filter)", Fault.REFUSED),
    (
        r"^(404|410) |model_not_found|decommissioned|not a valid model|(invalid|unknown).model"
        r"|model.{0,80}not exist|^403 .*access to (the |this )?model",
        Fault.DEAD_MODEL,
    ),
    (r"^403 ", Fault.BAD_KEY),
    (r"^501 |^200 \[[^]]*invalid_request", Fault.REFUSED),
    (r"^(200|408|409|5\d\d) ", Fault.TRANSPORT),
)
_LIMIT_OF_A_MODEL = re.compile(r"per.?model|(for|on) (the |this )?model\b|can only afford")


@dataclass(eq=False)
class Failure(Exception):
    """One failed request, before keys are removed. It never leaves this package."""

    fault: Fault
    message: str
    _: KW_ONLY
    status: int | None = None
    retry_after: float | None = None
    codes: str = ""
    parameter: str = ""
    failed_generation: str = ""

    def __str__(self) -> str:
        return self.message

    def names_model(self, model_id: str) -> bool:
        """Whether the limit that it tells of is that model's own, and not the account's."""
        said = f"{self.codes} {self.message}"[:_READ_CHARACTERS].lower()
        name = re.escape(model_id.lower().rpartition("/")[2])
        return bool(_LIMIT_OF_A_MODEL.search(said) or re.search(rf"(?<![\w'’-]){name}\b", said))


def error_in(body: Any) -> Json | None:
    """The error object, wherever this vendor puts it, if the body holds one."""
    top = as_object(body[0] if isinstance(body, list) and body else body)
    for holder in (top, *as_objects(top.get("choices"))[:1]):
        if error := holder.get("error"):
            return error if isinstance(error, dict) else {"message": error}
    return None


def classify(
    status: int, headers: Mapping[str, str], body: Any, text: str, quirks: Quirks
) -> Failure:
    """`body` is `text` parsed, or None if it is not JSON."""
    error = error_in(body) or as_object(body)
    if status < 300:
        code = as_count(error.get("code"))
        status = code if 400 <= code < 600 else 200
    message = _message(error) or _plain(text) or "The response was empty."
    if 300 <= status < 400:
        target = headers.get("location", "elsewhere")
        message = f"The address redirects to {target}; if you trust that, make it the base_url."
        return Failure(Fault.REFUSED, message, status=status)
    signature = f"{status} [{_codes(error)}] {' '.join(message.split())}"[:_READ_CHARACTERS].lower()
    rules = (*quirks.fault_rules, *_RULES)
    return Failure(
        next((fault for pattern, fault in rules if re.search(pattern, signature)), Fault.REFUSED),
        message,
        status=status,
        retry_after=_reset_delay(message, quirks) or _retry_after(headers, error),
        codes=_codes(error),
        parameter=as_text(error.get("param")),
        failed_generation=as_text(error.get("failed_generation")),
    )


def _message(error: Json) -> str:
    # Validation errors are nested objects; a gateway keeps its supplier's words in `raw`.
    parts = (
        error.get("message") or error.get("detail"),
        as_object(error.get("metadata")).get("raw"),
    )
    return ": ".join(part if isinstance(part, str) else json.dumps(part) for part in parts if part)


def _codes(error: Json) -> str:
    metadata = as_object(error.get("metadata"))
    codes = [error.get("code"), error.get("type"), error.get("status")]
    codes += [metadata.get("error_type"), metadata.get("limit_source")]
    for detail in as_objects(error.get("details")):
        codes += [violation.get("quotaId") for violation in as_objects(detail.get("violations"))]
    return " ".join(str(code) for code in codes if code)


def _plain(text: str) -> str:
    if not text.lstrip().startswith("<"):
        return text.strip()
    markup = r"(?is)<(script|style)\b.*?(</\1>|$)|<[^<>]*>"
    return " ".join(html.unescape(re.sub(markup, " ", text)).split())


def _retry_after(headers: Mapping[str, str], error: Json) -> float | None:
    if (milliseconds := as_amount(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    header = headers.get("retry-after", "")
    if (seconds := as_amount(header)) is not None:
        return seconds
    with suppress(ValueError):
        return _seconds_until(parsedate_to_datetime(header))
    delays = (as_text(detail.get("retryDelay")) for detail in as_objects(error.get("details")))
    return as_amount(next(filter(None, delays), "").removesuffix("s"))


def _reset_delay(message: str, quirks: Quirks) -> float | None:
    stamp = re.search(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", message)
    if stamp and quirks.reset_time_zone:
        with suppress(ValueError):
            return _seconds_until(datetime.fromisoformat(stamp[0] + quirks.reset_time_zone))
    return None


def _seconds_until(moment: datetime) -> float:
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return max((moment - datetime.now(UTC)).total_seconds(), 0)
