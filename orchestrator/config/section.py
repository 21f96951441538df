"""The base of every configuration section: either key style, and no unknown keys."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, model_validator

from orchestrator.support.text import nearest


def fold_key(key: object) -> str:
    """The same for the snake_case and the camelCase spelling of a key."""
    return str(key).replace("_", "").lower()


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )

    retired: ClassVar[frozenset[str]] = frozenset()
    """Keys that old files hold and that mean nothing now."""

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, data: Any) -> Any:
        if data is None:  # a heading whose keys are all commented out
            return {}
        if not isinstance(data, dict):
            return data
        names = {fold_key(name): name for name in cls.model_fields}
        retired = {fold_key(name) for name in cls.retired}
        matched: dict[str, Any] = {}
        for key, value in data.items():
            folded = fold_key(key)
            if folded in retired:
                continue
            if folded not in names:
                closest = nearest(str(key), cls.model_fields)
                raise ValueError(f"unknown key {str(key)!r}; the nearest valid one is {closest!r}")
            if names[folded] in matched:
                raise ValueError(f"{names[folded]!r} is given twice; keep one spelling")
            matched[names[folded]] = value
        # A key left empty means its default.
        return {name: value for name, value in matched.items() if value is not None}
