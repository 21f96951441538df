"""Choosing and building the image that a project runs in."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from orchestrator.domain.errors import SandboxError, SandboxLost
from orchestrator.domain.events import Notify
from orchestrator.sandbox.images.catalogue import (
    ImageHost,
    Recipe,
    ensure_custom_image,
    ensure_image,
    require_programs,
)
from orchestrator.support import jsonc
from orchestrator.support.text import clamp, one_line
from orchestrator.support.threads import off_loop
from orchestrator.toolchains.folders import TreeFolder, join, matcher
from orchestrator.toolchains.manifests import dig, table

_PROGRAMS = {
    "python": "python3", "node": "node", "rust": "cargo", "go": "go", "jvm": "java",
    "dotnet": "dotnet", "ruby": "ruby", "php": "php", "elixir": "mix",
}  # fmt: skip
_COPY = re.compile(r"^\s*(?:COPY|ADD)\s+(?!.*--from=)(.*)", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True, slots=True, kw_only=True)
class CustomImage:
    """A named image or a repository's Dockerfile, to be used as it is."""

    name: str | None = None
    dockerfile: str | None = None
    context: TreeFolder | None = None
    args: Mapping[str, str] = field(default_factory=dict)
    required: bool = False
    """The operator chose it, so nothing may take its place."""


@dataclass(frozen=True, slots=True)
class BuiltImage:
    """An image, and each way in which it is not what the project asked for."""

    name: str
    risks: tuple[str, ...] = ()
    version_gaps: tuple[str, ...] = ()
    """Those of `risks` that are about a language's version."""
    failed: Mapping[str, str] = field(default_factory=dict)
    """The error of each recipe that it lacks."""


def devcontainer(top: TreeFolder) -> tuple[CustomImage | None, tuple[str, ...]]:
    """The image, and what of the definition is not followed."""
    places = (
        "/.devcontainer/devcontainer.json",
        "/.devcontainer.json",
        "/.devcontainer/*/devc*.json",
    )
    path = next((path for place in places for path in top.find(place)), None)
    if path is None:
        return None, ()
    try:
        definition = jsonc.parse(top.text(path))
    except ValueError as error:
        return None, (f"{path} is not used, since it is not valid JSON ({error}).",)
    remarks = (f"The features in {path} are not installed.",) if dig(definition, "features") else ()
    home = posixpath.dirname(path)
    if isinstance(name := dig(definition, "image"), str):
        return CustomImage(name=name), remarks
    file = dig(definition, "build", "dockerfile") or dig(definition, "dockerFile")
    if not isinstance(file, str) or not top.has(join(home, file)):
        return None, (f"{path} is not used, since it names no image and no Dockerfile here.",)
    context = join(home, str(dig(definition, "build", "context") or "."))
    args = {name: str(value) for name, value in table(definition, "build", "args").items()}
    dockerfile = top.text(join(home, file))
    return CustomImage(dockerfile=dockerfile, context=top.into(context), args=args), remarks


async def build_image(
    engine: ImageHost, custom: CustomImage | None, recipes: Sequence[Recipe], notify: Notify
) -> BuiltImage:
    risks: list[str] = []
    if custom:
        try:
            image = await _custom(engine, custom, notify)
            if not custom.required:  # its language may come from `features`, which are not built
                programs = sorted({_PROGRAMS[r.name] for r in recipes if r.name in _PROGRAMS})
                await require_programs(engine, image, programs or ["sh"])
            return BuiltImage(image)
        except SandboxError as error:
            if custom.required:
                raise
            risks.append(f"The .devcontainer image is not used: {_short(error)}")
    built = await _stacked(engine, recipes, notify)
    return replace(built, risks=(*risks, *built.risks))


def one_for_each_language(recipes: Sequence[Recipe]) -> tuple[list[Recipe], list[str]]:
    """With a sentence for each language in which the projects disagree."""
    chosen, gaps = [], []
    for name in dict.fromkeys(recipe.name for recipe in recipes):
        asked = [recipe for recipe in recipes if recipe.name == name]
        # A project that takes the default is the likelier to work on another's version.
        chosen.append(next((recipe for recipe in asked if recipe.args), asked[0]))
        if any(recipe != chosen[-1] for recipe in asked):
            gaps.append(
                f"Projects ask for different versions of {name}; one is used. To choose it, set "
                f"`{name}` in .expert-council.yaml."
            )
    return chosen, gaps


async def _stacked(engine: ImageHost, recipes: Sequence[Recipe], notify: Notify) -> BuiltImage:
    """One language over another. One that cannot be built does not take the others with it."""
    image, failed = "", dict[str, SandboxError]()
    chosen, gaps = one_for_each_language(recipes)
    # Python comes last, since its version differs most often and its layer is the quickest.
    for recipe in sorted(chosen, key=lambda recipe: recipe.name == "python"):
        below = {"BASE": image} if image else {}
        for args in _ever_less_exact(recipe.args):
            try:
                image = await ensure_image(engine, Recipe(recipe.name, {**args, **below}), notify)
            except SandboxLost:  # it says nothing of what was being built
                raise
            except SandboxError as error:
                failed[recipe.name] = error
                continue
            if refusal := failed.pop(recipe.name, None):
                asked = " ".join(v for name, v in recipe.args.items() if args.get(name) != v)
                used = args.get("MANAGER", recipe.name)
                gaps.append(f"The default {used} is used in place of {asked}: {_short(refusal)}")
            break
    if failed and not image:
        raise next(iter(failed.values()))
    image = image or await ensure_image(engine, Recipe("base"), notify)
    errors = {name: str(error) for name, error in failed.items()}
    risks = (*gaps, *(f"The {name} image could not be built." for name in failed))
    return BuiltImage(image, risks, tuple(gaps), errors)


def _ever_less_exact(args: Mapping[str, str]) -> list[Mapping[str, str]]:
    """Another version of a package manager is of more use than none."""
    any_manager = {n: v.partition("=")[0] if n == "MANAGER" else v for n, v in args.items()}
    tries: list[Mapping[str, str]] = [args, any_manager, {}]
    return [each for at, each in enumerate(tries) if each not in tries[:at]]


async def _custom(engine: ImageHost, custom: CustomImage, notify: Notify) -> str:
    files = await off_loop(_copied_files, custom)
    return await ensure_custom_image(
        engine,
        notify,
        image=custom.name,
        dockerfile=custom.dockerfile,
        files=files,
        args=custom.args,
    )


def _copied_files(custom: CustomImage) -> dict[str, bytes]:
    """Only what the Dockerfile copies, so that an edit elsewhere does not build it again."""
    if custom.context is None or custom.dockerfile is None:
        return {}
    sources = []
    for line in _COPY.findall(custom.dockerfile.replace("\\\n", " ")):
        words = re.findall(r'"([^"]*)"', line) if '["' in line else line.split()
        sources += [word for word in words[:-1] if not word.startswith("--")]
    patterns = [
        "*" if "$" in source or not join(source) else f"/{join(source).lstrip('/')}"
        for source in sources
    ]
    return custom.context.contents(filter(matcher(*patterns), custom.context.paths))


def _short(error: Exception) -> str:
    return clamp(one_line(str(error)), 300)
