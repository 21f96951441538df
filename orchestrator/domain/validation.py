"""A validation error in words, without the offending value, which may be a key."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from orchestrator.domain.errors import UsageError

Model = TypeVar("Model", bound=BaseModel)
_SHOWN = 5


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
