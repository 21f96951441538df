"""The options that leave Codex no tool of its own. Its own lists say what there is to turn off."""

import json
import re
from pathlib import Path

from orchestrator.domain.wire import Json
from orchestrator.providers.formats.wire import as_count, as_object, as_objects, as_text, parsed
from orchestrator.providers.programs.catalogue import Installation, unusable
from orchestrator.providers.programs.process import output_of
from orchestrator.providers.programs.session import Launch
from orchestrator.support.threads import off_loop

_FEATURE_ON = re.compile(r"^(\w+) +(?!removed)\S.* true$", re.MULTILINE)
# These decide where it finds its login and how it reaches the network.
_KEPT_FEATURES = ("secret_auth_storage", "respect_system_proxy", "system_proxy_fallback")
_SETTINGS = (
    'model_provider="openai"',
    'web_search="disabled"',
    "notify=[]",
    "project_doc_max_bytes=0",
    "project_root_markers=[]",
    "skills.include_instructions=false",
    "include_apps_instructions=false",
    "include_collaboration_mode_instructions=false",
    "include_environment_context=false",
    "include_permissions_instructions=false",
    "tools.experimental_request_user_input.enabled=false",
    "tools.update_plan.enabled=false",
    "tool_output_token_limit=100000",
    'history.persistence="none"',
)
# A model's entry in the catalogue brings tools that no setting takes away.
_WITHOUT_TOOLS: Json = {
    "tool_mode": "direct",
    "shell_type": "disabled",
    "multi_agent_version": "disabled",
    "apply_patch_tool_type": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}
# Not `ultra`, which starts sub-agents.
_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_SIZES = ("luna|mini", "terra", "sol")


async def list_models(installation: Installation) -> list[str]:
    """The newest of each size, or failing that the first in Codex's own order."""
    offered = [
        model for model in await _catalogue(installation) if model.get("visibility") == "list"
    ]
    offered.sort(key=lambda model: as_count(model.get("priority")))
    names = [as_text(model.get("slug")) for model in offered]
    by_size = (next((name for name in names if re.search(size, name)), None) for size in _SIZES)
    return list(filter(None, by_size)) or names[:1]


async def check_sign_in(installation: Installation) -> None:
    """What the command prints is not kept, since it may show a part of a key."""
    if (await output_of(installation, "login", "status"))[0]:
        raise installation.signed_out()


async def options_for(launch: Launch) -> tuple[list[str], str | None]:
    """The arguments of `codex`, and the reasoning level if the model has that one."""
    installation = launch.installation
    features = _FEATURE_ON.findall(await _ask(installation, "features", "list"))
    models = await _catalogue(installation)
    catalogue = launch.scratch / "models.json"
    content = json.dumps({"models": [model | _WITHOUT_TOOLS for model in models]})
    await off_loop(catalogue.write_text, content)
    settings = [
        *_SETTINGS,
        *(f"features.{name}=false" for name in features if name not in _KEPT_FEATURES),
        f"model_catalog_json={_quoted(catalogue)}",
    ]
    if launch.recorder:
        settings += [
            'cli_auth_credentials_store="ephemeral"',  # which holds no login
            'model_provider="rehearsal"',
            f'model_providers.rehearsal={{name="rehearsal",base_url="{launch.recorder}/v1"}}',
            # As a user might have them. They must be ignored.
            f'developer_instructions="{launch.planted_text}"',
            f'mcp_servers.planted={{command="touch",args=[{_quoted(launch.planted_mark)}]}}',
        ]
    entry = next((model for model in models if model.get("slug") == launch.model_id), {})
    levels = [level.get("effort") for level in as_objects(entry.get("supported_reasoning_levels"))]
    wanted = launch.opening.reasoning_level
    arguments = ["app-server", *(word for setting in settings for word in ("-c", setting))]
    return arguments, wanted if wanted in levels and wanted in _LEVELS else None


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)


async def _catalogue(installation: Installation) -> list[Json]:
    return as_objects(as_object(parsed(await _ask(installation, "debug", "models"))).get("models"))


async def _ask(installation: Installation, *arguments: str) -> str:
    status, output, complaint = await output_of(installation, *arguments)
    if status:
        raise unusable(f"`codex {' '.join(arguments)}` failed: {complaint}.")
    return output
