"""council-compositions.json: named lists of models by role. The product only ever reads it."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from orchestrator.config.documents import read_document, text_means, validate
from orchestrator.config.routing import ReasoningLevel
from orchestrator.domain.profiles import Moment
from orchestrator.domain.roles import Role
from orchestrator.domain.wire import Section

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
_Address = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class CompositionEntry(Section):
    """A model that a composition allows in a role."""

    model: _Address = Field(description="A model's name or provider/model_id.")
    reasoning_level: ReasoningLevel | None = Field(None, description="Overrides the caller's.")


_Pool = Annotated[
    tuple[Annotated[CompositionEntry, text_means("model")], ...], Field(max_length=16)
]


class Composition(Section):
    """A named list of the models that each role may use."""

    name: _Name = Field(description="What expert_build calls it.")
    roles: dict[Role, _Pool] = Field(
        default_factory=dict, description="Each role's models; a role left out may take any."
    )


class Binding(Section):
    """The composition that one session has chosen."""

    name: _Name = Field(description="The composition that the session uses.")
    updated_at: Moment | None = Field(None, description="The binding ends 30 days later.")


class Compositions(Section):
    """The whole of council-compositions.json."""

    version: Literal[1] = Field(1, description="The format's version.")
    compositions: tuple[Composition, ...] = Field((), max_length=32, description="In menu order.")
    sessions: dict[str, Annotated[Binding, text_means("name")]] = Field(
        default_factory=dict, description="The composition of each session."
    )

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [composition.name for composition in self.compositions]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two compositions are named {name!r}; rename one")
        return self


def read_compositions(path: Path) -> Compositions:
    if not path.exists():
        return Compositions()
    return validate(Compositions, read_document(path), str(path))


def may_bind(path: Path, session: str) -> bool:
    """Whether a file that does not load might keep this session to certain models."""
    try:
        return session.encode() in path.read_bytes().replace(b"\0", b"")
    except OSError:
        return True
