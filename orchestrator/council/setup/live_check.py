"""Calling a model to see that it can use a tool, and that its server reads a whole prompt."""

import secrets

from orchestrator.council.models.budget import Allowance, BudgetGuard
from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.council.setup.findings import Finding, failed, ok, warning
from orchestrator.domain.chat import ChatRequest, Reply, UserMessage
from orchestrator.domain.errors import CouncilError, ProviderError, ProviderFault
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.tools import ToolSpec
from orchestrator.providers.pool import ModelPool

_REPORT = ToolSpec(
    "report",
    "Report the code.",
    {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
)
# More than the 2,048 to 8,192 tokens that local servers take by default. Each word is a token.
_LONG_PROMPT_WORDS = 9_000
_FILLER = ("the", "old", "man", "saw", "one", "red", "car", "and", "two", "dogs")
_SECONDS = 120
_SELF_HOSTED_SECONDS = 900
_OTHER_MODEL = "Choose a model that can call tools, or turn tool calling on in its server."
_MORE_CONTEXT = (
    "Restart the server with a context of 32768 or more (for Ollama, OLLAMA_CONTEXT_LENGTH), "
    "and state it as the model's context_window."
)
_REMEDIES = {
    ProviderFault.THROTTLED: "Try again in a while.",
    ProviderFault.OUT_OF_QUOTA: "Add credit, or wait for the quota to renew.",
    ProviderFault.BAD_KEY: "Correct its key.",
    ProviderFault.DEAD_MODEL: "Correct the model_id, or remove the model.",
    ProviderFault.TRANSPORT: "Start the server, or correct its base_url.",
    ProviderFault.CONTEXT_OVERFLOW: _MORE_CONTEXT,
    ProviderFault.NO_TOOL_SUPPORT: _OTHER_MODEL,
    ProviderFault.MALFORMED_CALL: _OTHER_MODEL,
    ProviderFault.REFUSED: "Check its base_url, its key and the model_id.",
}


def explain(error: ProviderError) -> str:
    return f"{str(error).rstrip('.')}. {_REMEDIES[error.fault]}"


async def try_model(
    pool: ModelPool, inputs: RoutingInputs, model: ModelSpec, *, self_hosted: bool
) -> Finding:
    seconds = _SELF_HOSTED_SECONDS if self_hosted else _SECONDS
    try:
        _, repeated = await _ask(pool, inputs, model, 0, seconds)
        if not repeated:
            return failed("live", f"{model.name} did not call the tool as asked. {_OTHER_MODEL}")
        if not self_hosted:
            return ok("live", f"{model.name} calls tools.")
        words = _LONG_PROMPT_WORDS
        if model.context_window:
            words = min(words, model.context_window * 3 // 4)
        reply, repeated = await _ask(pool, inputs, model, words, seconds)
    except ProviderError as error:
        return failed("live", f"{model.name}: {explain(error)}")
    except CouncilError as error:
        return failed("live", f"{model.name}: {error}")

    read = 0 if reply.usage.estimated else reply.usage.input_tokens
    if 0 < read < words:
        cause = f"its server silently cut a prompt of over {words:,} tokens to {read:,}"
        return failed("live", f"{model.name}: {cause}. {_MORE_CONTEXT}")
    if not repeated:
        cause = "it lost the start of a long prompt, which its server may have cut"
        return (warning if read else failed)("live", f"{model.name}: {cause}. {_MORE_CONTEXT}")
    return ok("live", f"{model.name} calls tools, and read all of {words:,} words.")


async def _ask(
    pool: ModelPool, inputs: RoutingInputs, model: ModelSpec, words: int, seconds: int
) -> tuple[Reply, bool]:
    """Also says whether the model gave back the code. A new code defeats any prompt cache."""
    code = str(100_000 + secrets.randbelow(900_000))
    filler = " ".join(_FILLER[number % len(_FILLER)] for number in range(words))
    prompt = f"The code is {code}.\n{filler}\nCall the report tool with the code."
    request = ChatRequest(
        "Answer with one tool call.",
        [UserMessage(prompt)],
        [_REPORT],
        reasoning_level="low",
        max_output_tokens=2_000,  # room to think first
        seconds_left=seconds,
    )
    guard = BudgetGuard(inputs, model, Allowance(inputs.settings.budget))
    await guard.before_call()
    remote = pool.open(model)
    try:
        reply = await remote.complete(request)
    except ProviderError:
        if usage := remote.unanswered():
            await guard.after_call(usage)
        raise
    await guard.after_call(reply.usage)
    calls = reply.message.tool_calls
    return reply, any(call.name == _REPORT.name and code in call.arguments for call in calls)
