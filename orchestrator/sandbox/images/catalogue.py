"""The images that containers start from, and how one is asked for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.errors import UsageError
from orchestrator.domain.events import Notify
from orchestrator.sandbox.images.build import Build
from orchestrator.sandbox.images.debian import OFFICIAL

_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+._-]*[a-z0-9+](:[a-z0-9]+)?(=[A-Za-z0-9.+:~-]+)?")


@dataclass(frozen=True, slots=True)
class Recipe:
    """One of the Dockerfiles in `images/`, with the versions asked of it."""

    name: str
    args: Mapping[str, str] = field(default_factory=dict)
    """Build arguments. `BASE` lays this recipe over another of our images."""


@dataclass(frozen=True, slots=True)
class NamedImage:
    """Somebody else's image, given what the resident needs."""

    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class WithPackages:
    """An image with more system packages."""

    image: str
    names: tuple[str, ...]
    optional: tuple[str, ...]
    trusted: bool


@dataclass(frozen=True, slots=True)
class WithPrograms:
    """An image that was seen to have these programs."""

    image: str
    programs: tuple[str, ...]


ImageRequest = Recipe | NamedImage | Build | WithPackages | WithPrograms
"""A `Build` is a project's own Dockerfile."""


@dataclass(frozen=True, slots=True)
class ImageInfo:
    """One of our images that an engine holds."""

    tag: str
    size: int
    created: float


class ImageStore(Protocol):
    """Where an engine's images are kept. Each is tagged by its content, and built once."""

    async def ensure(self, request: ImageRequest, notify: Notify) -> str:
        """The name to start it by. A cancelled caller leaves the build to finish."""

    async def listing(self) -> list[ImageInfo]: ...

    async def prune(self) -> list[str]:
        """Removes our images, but for this version's own recipes and those in use."""


class ImageHost(Protocol):
    """What the functions below need of an engine."""

    @property
    def images(self) -> ImageStore: ...


def recipe_names() -> tuple[str, ...]:
    return tuple(sorted(path.parent.name for path in _recipes().glob("*/Dockerfile")))


async def ensure_image(engine: ImageHost, recipe: Recipe, notify: Notify) -> str:
    return await engine.images.ensure(recipe, notify)


async def ensure_custom_image(
    engine: ImageHost,
    notify: Notify,
    *,
    image: str | None = None,
    dockerfile: str | None = None,
    files: Mapping[str, bytes] | None = None,
    args: Mapping[str, str] | None = None,
) -> str:
    """A named `image`, or the text of a `dockerfile` with the `files` of its build context."""
    if dockerfile is None:
        if image is None:
            raise ValueError("give an image or a dockerfile")
        return await engine.images.ensure(NamedImage(image), notify)
    text = dockerfile.removeprefix("\ufeff").replace("\r\n", "\n")
    build = Build(
        name="project",
        dockerfile=text,
        files=files or {},
        args=args or {},
        bookworm=False,
        pulls=True,
    )
    return await engine.images.ensure(build, notify)


async def with_packages(
    engine: ImageHost,
    image: str,
    packages: Iterable[str],
    notify: Notify,
    *,
    optional: Iterable[str] = (),
    trusted: bool = False,
) -> str:
    """`image` with more system packages, from its own package manager. See `Build.trusted`.

    Of the `optional` ones, those that apt does not have are passed over.
    """
    names = sorted(set(packages))
    for name in names:
        if not _PACKAGE.fullmatch(name):
            raise UsageError(
                f"{name!r} is not the name of a system package; correct `packages`, or use "
                "`python_packages` for one of Python."
            )
    others = sorted(set(filter(_PACKAGE.fullmatch, optional)) - set(names))
    if not names and not others:
        return image
    request = WithPackages(image=image, names=tuple(names), optional=tuple(others), trusted=trusted)
    return await engine.images.ensure(request, notify)


async def require_programs(engine: ImageHost, image: str, programs: Iterable[str]) -> None:
    """Raises unless the image has each of them. A success is kept, as a layer."""
    await engine.images.ensure(WithPrograms(image, tuple(programs)), lambda _: None)


def describe_images(images: Sequence[ImageInfo]) -> str:
    present = {image.tag.partition("/")[2].partition(":")[0] for image in images}
    text = f"On the engine: {', '.join(name for name in recipe_names() if name in present)}."
    if missing := [name for name in recipe_names() if name not in present]:
        text += f" Built on first use, or by `expert-council images build`: {', '.join(missing)}."
    return text


def _recipes() -> Path:
    here = Path(__file__).parent
    return here / "dockerfiles" if (here / "dockerfiles").is_dir() else here.parents[2] / "images"


def recipe_build(recipe: Recipe, settings: SandboxSettings) -> Build:
    if recipe.name not in recipe_names():
        known = ", ".join(recipe_names())
        raise UsageError(f"There is no image named {recipe.name!r}; choose from {known}.")
    folder = _recipes() / recipe.name
    files = {
        # A checkout may have turned line endings into CRLF, which breaks a script's first line.
        path.relative_to(folder).as_posix(): path.read_bytes().replace(b"\r\n", b"\n")
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    if recipe.name == "base":
        parent = settings.base_image or OFFICIAL
    else:
        parent = recipe_build(Recipe("base"), settings).tag
    dockerfile = files.pop("Dockerfile").decode()
    args = {"BASE": parent, **{name: value for name, value in recipe.args.items() if value}}
    return Build(name=recipe.name, dockerfile=dockerfile, files=files, args=args, trusted=True)
