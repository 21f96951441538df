"""Looking at the roster and planning with it, without running anything."""

from pathlib import Path

from orchestrator.config.loading import user_config_file
from orchestrator.council.reply_size import fit
from orchestrator.council.services import Services
from orchestrator.domain.errors import SandboxError
from orchestrator.domain.executions import Caller
from orchestrator.domain.routing import BuildRequest, EscalateRequest
from orchestrator.domain.tool_arguments import InspectCall, ResetCall
from orchestrator.domain.wire import Json
from orchestrator.experts.skills import Skill
from orchestrator.experts.skills import available_skills as find_skills
from orchestrator.support.threads import off_loop


def available_skills(council: Services, root: Path | None) -> tuple[Skill, ...]:
    return find_skills(council.settings.security, Path.home(), root)


async def inspect(council: Services, call: InspectCall, caller: Caller) -> Json:
    staffing = await council.staffing()
    reply = await off_loop(staffing.inspect, caller.session, call.detail)
    skills = await off_loop(available_skills, council, caller.workspace)
    security, files = council.settings.security, council.configuration.files
    obstacle = await _obstacle_to_writing(council)
    if "summary" in reply:
        reply["summary"]["enabledSkillCount"] = len(skills)
    reply |= {
        "skills": [skill.name for skill in skills],
        "runtimeCapabilities": {
            "mutation": obstacle is None,
            "workspaceIsolation": "container",
            "interactions": security.interaction_rounds > 0,
            "eventStream": security.observability.expert_window == "interactive",
            "limitations": [obstacle] if obstacle else [],
        },
        "operatorConfig": {
            "path": str(files[-1] if files else user_config_file()),
            "exists": bool(files),
            "provisioningMode": security.workspace_provisioning.mode,
            "minVerdict": council.settings.gate.min_verdict,
            "expertLifetime": security.expert_lifetime,
            "observability": {
                "expertWindow": security.observability.expert_window,
                "streamToHost": security.observability.stream_to_host,
                "redactToolArgs": security.observability.redact_tool_args,
            },
        },
        "warnings": [*council.warnings, *reply["warnings"]],
    }
    return reply if call.detail == "full" else fit(reply, {})


async def _obstacle_to_writing(council: Services) -> str | None:
    if council.settings.security.workspace_strategy == "read-only":
        return "security.workspaceStrategy is read-only."
    try:
        await council.engines.pick()
    except SandboxError as error:
        return str(error)
    return None


async def build(council: Services, request: BuildRequest, caller: Caller) -> Json:
    request = request.model_copy(update={"task": council.redact(request.task)})
    return await off_loop((await council.staffing()).build, request, caller.session)


async def escalate(council: Services, request: EscalateRequest, caller: Caller) -> Json:
    return await off_loop((await council.staffing()).escalate, request, caller.session)


async def reset(council: Services, call: ResetCall, caller: Caller) -> Json:
    return await off_loop((await council.staffing()).reset, call.scope)
