"""Commands about the environment that tests run in."""

from typing import Annotated

from cyclopts import App, Parameter

from orchestrator.cli.options import DEFAULTS, Common, answer
from orchestrator.cli.views.result import counts, labelled
from orchestrator.cli.views.terminal import console, table, text
from orchestrator.council.services import Services
from orchestrator.domain.verdicts import GateRun
from orchestrator.domain.wire import Json

images = App(
    name="images",
    help="Build, list or prune sandbox images.\n\nExample: `expert-council images build node`",
)


def check(*, workspace: str | None = None, common: Common = DEFAULTS) -> int:
    """Show how a project would be installed and tested, and run its tests. No model is called.

    Example: `expert-council check --workspace ~/src/app`

    Parameters
    ----------
    workspace
        The project, or a folder in it.
    """
    from orchestrator.council import check

    async def ask(council: Services) -> Json:
        reply = await check.check(council, workspace, common.caller)
        return {"status": "ready" if reply["ok"] else "failed", **reply}

    return answer(common, ask, _show_preflight)


def _show_preflight(reply: Json) -> None:
    install = reply["provisioning"]
    facts = {
        "Project": [reply["workspace"]],
        "Toolchain": reply["toolchains"],
        "Image": [reply["image"]],
        "Install": [
            ": ".join(filter(None, (install["status"], install.get("command")))),
            install.get("detail"),
        ],
        "Loads from": [f"{module}: {path}" for module, path in reply["loadsFrom"].items()],
        "Baseline": [
            row
            for run in reply["runs"]
            for row in (
                run["command"],
                counts(GateRun.model_validate(run)),
                *run["skips"],
            )
        ],
        "Failing": reply["failing"],
        "Flaky": reply["flaky"],
        "Left out": reply["leftOut"][:20],
        "Look at": reply["risks"],
    }
    rows = [(label, text("\n".join(filter(None, said)))) for label, said in facts.items() if said]
    console().print(
        labelled([*rows, ("Result", text(reply["reason"], "green" if reply["ok"] else "red"))])
    )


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
    from orchestrator.sandbox.images.catalogue import Recipe, ensure_image, recipe_names

    async def ask(council: Services) -> Json:
        engine = await council.engines.pick()
        wanted = recipe_names() if every else names or ("base", "python")
        return {"built": [await ensure_image(engine, Recipe(n), council.listener) for n in wanted]}

    return answer(common, ask, lambda reply: console().print(text("\n".join(reply["built"]))))


@images.command(name="list")
def list_built(*, common: Common = DEFAULTS) -> int:
    """List the images that have been built.

    Example: `expert-council images list --json`
    """
    from orchestrator.sandbox.images.catalogue import list_images

    async def ask(council: Services) -> Json:
        found = await list_images(await council.engines.pick())
        return {"images": [{"tag": image.tag, "bytes": image.size} for image in found]}

    def show(reply: Json) -> None:
        rows = [(image["tag"], f"{image['bytes'] / 1e6:,.0f} MB") for image in reply["images"]]
        console().print(table(("IMAGE", "SIZE"), rows) if rows else "None has been built yet.")

    return answer(common, ask, show)


@images.command
def prune(*, common: Common = DEFAULTS) -> int:
    """Remove images that this version does not need, and installs past their age or size limit.

    Example: `expert-council images prune`
    """
    from orchestrator.sandbox.images.catalogue import prune_images

    async def ask(council: Services) -> Json:
        engine = await council.engines.pick()
        await council.provisioner.evict(engine)
        return {"removed": await prune_images(engine)}

    return answer(
        common,
        ask,
        lambda reply: console().print(text("\n".join(reply["removed"]) or "Nothing to remove.")),
    )
