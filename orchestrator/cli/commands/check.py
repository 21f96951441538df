"""Commands about the environment that tests run in."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter
from rich.console import RenderableType

from orchestrator.cli.durations import timeout_in_ms
from orchestrator.cli.options import DEFAULTS, Common, with_services
from orchestrator.cli.views.check import COMMIT_IT, show_check
from orchestrator.cli.views.terminal import console, note, print_json, table, text
from orchestrator.council.services import Services
from orchestrator.domain.preflight import CheckResult
from orchestrator.domain.wire import Json
from orchestrator.environments.inferred import write_project_file

images = App(
    name="images",
    help="Build, list or prune sandbox images.\n\nExample: `expert-council images build node`",
)


def check(
    *,
    workspace: str | None = None,
    write: bool = False,
    timeout: str = "3m",
    common: Common = DEFAULTS,
) -> int:
    """Show how a project would be installed and tested, and run its tests. No model is called.

    Example: `expert-council check --workspace ~/src/app`

    Parameters
    ----------
    workspace
        The project, or a folder in it.
    write
        Save what was inferred in .expert-council.yaml. Keys that it has already stay as they are.
    timeout
        After this long a suite is stopped, and judged by the tests that it has run.
    """
    limit_s = (timeout_in_ms(timeout, None) or 0) / 1000

    async def run(services: Services) -> tuple[str, CheckResult]:
        await services.cleanup.tidy()
        return await services.checker.check(workspace, common.caller, limit_s)

    execution_id, result = with_services(common.load(), run)
    if common.json:
        print_json(
            {
                "status": "ready" if result.preflight.ok else "failed",
                "executionId": execution_id,
                "workspace": result.workspace,
                **result.preflight.to_json(),
                "leftOut": result.left_out,
            }
        )
    else:
        show_check(console(), result)
    if write:
        path, keys = write_project_file(Path(result.workspace), result.preflight.inferred)
        said = f"Added {', '.join(keys)} to {path}." if keys else f"No key was added to {path}."
        if kept := [key for key in result.preflight.inferred if key not in keys]:
            said += f" It already has {', '.join(kept)}; add any repair to those by hand."
        note(f"{said} {COMMIT_IT}" if keys else said)
    return int(not result.preflight.ok)


@images.command
def build(
    *names: str, every: Annotated[bool, Parameter(name="--all")] = False, common: Common = DEFAULTS
) -> int:
    """Build images now instead of on first use.

    Example: `expert-council images build python rust`

    Parameters
    ----------
    names
        Which; by default, base and python.
    every
        Build the image of every toolchain.
    """
    built = with_services(common.load(), lambda s: s.sandboxes.build_images(names, every, note))
    _show(common, {"built": built}, text("\n".join(built)))
    return 0


@images.command(name="list")
def list_built(*, common: Common = DEFAULTS) -> int:
    """List the images that have been built.

    Example: `expert-council images list --json`
    """
    found = with_services(common.load(), lambda services: services.sandboxes.images())
    rows = [(image.tag, f"{image.size / 1e6:,.0f} MB") for image in found]
    shown = table(("IMAGE", "SIZE"), rows) if rows else "None has been built yet."
    _show(common, {"images": [{"tag": image.tag, "bytes": image.size} for image in found]}, shown)
    return 0


@images.command
def prune(*, common: Common = DEFAULTS) -> int:
    """Remove images that this version does not need, and installs past their age or size limit.

    Example: `expert-council images prune`
    """
    removed = with_services(common.load(), lambda services: services.sandboxes.prune())
    _show(common, {"removed": removed}, text("\n".join(removed) or "Nothing to remove."))
    return 0


def _show(common: Common, data: Json, shown: RenderableType) -> None:
    if common.json:
        print_json(data)
    else:
        console().print(shown)
