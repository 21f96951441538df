"""The bases of all values that are read from or written as JSON, and their errors in words."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from functools import cache
from typing import Annotated, Any, Literal, Self, TypeVar, cast, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from orchestrator.domain.errors import UsageError
from orchestrator.support.text import nearest, valid_unicode

Json = dict[str, Any]
T = TypeVar("T")
_KEEP = "null is kept"
Nullable = Annotated[T | None, _KEEP]
"""Written as null, where any other field that is None is left out."""
Model = TypeVar("Model", bound=BaseModel)
_SHOWN = 5


class Wire(BaseModel):
    """snake_case in Python, camelCase outside. Unknown keys from a newer release are ignored."""

    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, validate_by_name=True, defer_build=True
    )

    def to_json(self) -> Json:
        """Without the keys whose value is None, unless they are `Nullable`."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)

    def with_changes(self, **changes: object) -> Self:
        """A validated copy."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return self.model_validate(given | changes, extra="forbid")

    @model_serializer(mode="wrap")
    def _with_nulls(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        data = dump(self)
        for name, field in _nullable_fields(type(self)).items():
            data.setdefault(field.alias or name if info.by_alias else name, None)
        return data


@cache
def _nullable_fields(model: type[BaseModel]) -> dict[str, FieldInfo]:
    return {name: field for name, field in model.model_fields.items() if _KEEP in field.metadata}


def with_text_changed(value: T, change: Callable[[str], str]) -> T:
    """Changes the free text in a value, and leaves its enums and literals as they are."""
    changed: Any = value
    if isinstance(value, str) and not isinstance(value, Enum):
        changed = valid_unicode(change(value))
    elif isinstance(value, tuple):
        changed = tuple(with_text_changed(item, change) for item in value)
    elif isinstance(value, dict):
        changed = dict(with_text_changed(tuple(value.items()), change))
    elif isinstance(value, BaseModel):
        update = {
            name: with_text_changed(getattr(value, name), change)
            for name, field in type(value).model_fields.items()
            if get_origin(field.annotation) is not Literal
        }
        changed = value.model_copy(update=update)
    elif is_dataclass(value) and not isinstance(value, type):
        parts = {each.name: getattr(value, each.name) for each in fields(value)}
        changed = replace(value, **{n: with_text_changed(v, change) for n, v in parts.items()})
    return cast(T, changed)


def explain(error: ValidationError) -> str:
    # A list whose items are all wrong is also reported as too short, which would mislead.
    causes = [problem for problem in error.errors() if problem["type"] != "too_short"]
    problems = []
    for problem in (causes or error.errors())[:_SHOWN]:
        where = ".".join(str(part)[:80] for part in problem["loc"] if part != "[key]")
        what = problem["msg"].removeprefix("Value error, ").replace("Tuple", "List")
        if problem["type"] in ("model_type", "dict_type"):
            what = "Input should be keys with values"
        elif problem["type"] == "too_long" and isinstance(problem["input"], str):
            most, given = problem["ctx"]["max_length"], len(problem["input"])
            what = f"it has {given} characters; shorten it to {most}"
        problems.append(f"{where}: {what}".replace("valid tuple", "list") if where else what)
    return "; ".join(problems) + "."


def parse(model: type[Model], arguments: Mapping[str, Any]) -> Model:
    """A None is an argument that was not given."""
    try:
        return model.model_validate({k: v for k, v in arguments.items() if v is not None})
    except ValidationError as error:
        unknown = any(p["type"] == "extra_forbidden" and len(p["loc"]) == 1 for p in error.errors())
        names = ", ".join(field.alias or name for name, field in model.model_fields.items())
        hint = f" The arguments are: {names}." if unknown else ""
        raise UsageError(explain(error) + hint) from error


def fold_key(key: object) -> str:
    """The same for the snake_case and the camelCase spelling of a key."""
    return str(key).replace("_", "").lower()


class Section(BaseModel):
    """A part of a file that people write: either key style, and no unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, data: Any) -> Any:
        if data is None:  # a heading whose keys are all commented out
            return {}
        if not isinstance(data, dict):
            return data
        names = {fold_key(name): name for name in cls.model_fields}
        matched: dict[str, Any] = {}
        for key, value in data.items():
            folded = fold_key(key)
            if folded not in names:
                closest = nearest(str(key), cls.model_fields)
                raise ValueError(f"unknown key {str(key)!r}; the nearest valid one is {closest!r}")
            if names[folded] in matched:
                raise ValueError(f"{names[folded]!r} is given twice; keep one spelling")
            matched[names[folded]] = value
        # A key left empty means its default.
        return {name: value for name, value in matched.items() if value is not None}
