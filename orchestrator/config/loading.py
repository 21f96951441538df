"""Finding the configuration, and laying variables and flags over it."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs
from dotenv import dotenv_values

from orchestrator.config.documents import read_document, validate
from orchestrator.config.paths import Paths, absolute
from orchestrator.config.settings import Settings, refuse_unintended_openrouter
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.wire import Section, fold_key

_PREFIX = "AI_COUNCIL_"
_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_EXPANDED_KEYS = {"apikey", "baseurl", "openaiapikey", "openrouterapikey"}
_RETIRED_VARIABLES = (
    "EXPERT_COUNCIL_STATE",
    "EXPERT_COUNCIL_TELEMETRY",
    "EXPERT_COUNCIL_MODEL_ASSESSMENT",
    "EXPERT_COUNCIL_USAGE_LEDGER",
)
_ENDING = r"(\.(ya?ml|json[c5]?|toml|txt))"
_PRODUCT = r"expert[-_]?council"
_IN_OUR_FOLDER = re.compile(rf"(config(uration)?|settings|{_PRODUCT}){_ENDING}*", re.IGNORECASE)
_BESIDE_OUR_FOLDER = re.compile(rf"{_PRODUCT}{_ENDING}+", re.IGNORECASE)
_MISTAKEN_VARIABLES = (
    "EXPERT_COUNCIL_CONFIG_FILE",
    "EXPERT_COUNCIL_CONFIG_PATH",
    "AI_COUNCIL_CONFIG",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Configuration:
    """The loaded settings, with where they came from and where state lives."""

    settings: Settings
    paths: Paths
    environ: Mapping[str, str] = field(repr=False)
    """The process's variables, over those of the `.env` beside the configuration."""
    files: tuple[Path, ...] = ()
    flags: Mapping[str, Any] = field(default_factory=dict, repr=False)
    warnings: tuple[str, ...] = ()
    unset: str | None = None
    """Why no model can be called: a `${NAME}` has no value. Watching and applying need none."""


def user_config_file() -> Path:
    return platformdirs.user_config_path("expert-council", appauthor=False) / "config.yaml"


def load_configuration(
    path: Path | None, environ: Mapping[str, str], flags: Mapping[str, Any] | None = None
) -> Configuration:
    """A flag beats a variable, which beats the file, which beats the `.env` beside it."""
    files = _find_files(path, environ)
    saved = read_dotenv((files[0] if files else user_config_file()).with_name(".env"))
    # Some hosts pass a variable that is not set as an empty one.
    variables = {**saved, **{k: v for k, v in environ.items() if v or k not in saved}}
    given = {key: value for key, value in (flags or {}).items() if value is not None}
    layers = [
        (f"An {_PREFIX} variable in .env", _from_variables(saved)),
        *((str(file), read_document(file)) for file in files),
        (f"An {_PREFIX} variable", _from_variables(environ)),
        ("A flag", given),
    ]
    chosen: dict[str, Any] = {}
    unset: str | None = None
    for name, data in layers:
        if data:
            expanded, missing = _expand(data, variables)
            chosen = _laid_over(chosen, validate(Settings, expanded, name), name)
            if missing and not unset:
                unset = (
                    f"{name} uses {missing[0]}, which is not set; export it, "
                    "or put it in a .env file beside the configuration."
                )
    settings, paths = Settings.model_construct(**chosen), Paths.from_environment(variables)
    refuse_unintended_openrouter(settings)
    return Configuration(
        settings=settings,
        paths=paths,
        environ=variables,
        files=files,
        flags=given,
        warnings=tuple(_warnings(settings, variables, paths)),
        unset=unset,
    )


def _laid_over(below: Mapping[str, Any], layer: Section, name: str) -> dict[str, Any]:
    """Key by key, so that a variable for one key leaves the rest of its section as it was."""
    merged = dict(below)
    for key, value in _given(layer).items():
        if isinstance(value, Section) and isinstance(old := below.get(key), type(value)):
            merged[key] = validate(type(value), _laid_over(_given(old), value, name), name)
        else:
            merged[key] = value
    return merged


def _given(section: Section) -> dict[str, Any]:
    return {key: getattr(section, key) for key in section.model_fields_set}


def read_dotenv(path: Path) -> dict[str, str]:
    try:
        values = dotenv_values(path, encoding="utf-8-sig", interpolate=False)
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8.") from error
    except OSError as error:
        raise ConfigError(f"Cannot read {path} ({error.strerror}); fix or remove it.") from error
    if any("\0" in key for key in values):
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8.")
    return {key: value for key, value in values.items() if value is not None}


def _find_files(path: Path | None, environ: Mapping[str, str]) -> tuple[Path, ...]:
    if named := path or environ.get("EXPERT_COUNCIL_CONFIG"):
        file = absolute(named)
        if not file.exists():
            raise ConfigError(
                f"The configuration {file} does not exist; "
                "check the path, or write one with `expert-council init`."
            )
        return (file,)
    usual, data = user_config_file(), Paths.from_environment(environ).data
    inherited = (Path.home() / ".config/ai-council/config.yaml", data / "council-config.json")
    files = (usual,) if usual.exists() else tuple(file for file in inherited if file.exists())
    _refuse_near_misses(usual, files, environ)
    return files


def _from_variables(variables: Mapping[str, str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in variables.items():
        key = name[len(_PREFIX) :].lower()
        if name.upper().startswith(_PREFIX) and key in Settings.model_fields and value:
            try:
                found[key] = json.loads(value) if value.startswith(("[", "{")) else value
            except ValueError as error:
                raise ConfigError(f"{name} is not valid JSON ({error}); fix it.") from error
    return found


def _expand(data: dict[str, Any], variables: Mapping[str, str]) -> tuple[dict[str, Any], list[str]]:
    """Fills in `${NAME}` in keys, headers and URLs, and lists those that an enabled entry lacks."""
    missing: list[str] = []

    def look_up(match: re.Match[str]) -> str:
        if not variables.get(match[1]):
            missing.append(match[0])
        return variables.get(match[1]) or match[0]

    def entry(item: Any) -> Any:
        if not isinstance(item, dict) or str(item.get("enabled")).lower() in ("false", "no", "off"):
            return item
        return {key: field_value(fold_key(key), value) for key, value in item.items()}

    def field_value(key: str, value: Any) -> Any:
        if key == "headers" and isinstance(value, dict):
            return {name: filled_in(text) for name, text in value.items()}
        return filled_in(value) if key in _EXPANDED_KEYS else value

    def filled_in(value: Any) -> Any:
        return _PLACEHOLDER.sub(look_up, value).strip() if isinstance(value, str) else value

    expanded: dict[str, Any] = entry(data)
    if isinstance(models := data.get("models"), list):
        expanded["models"] = [entry(model) for model in models]
    if isinstance(providers := data.get("providers"), dict):
        expanded["providers"] = {name: entry(provider) for name, provider in providers.items()}
    return expanded, missing


def _warnings(settings: Settings, environ: Mapping[str, str], paths: Paths) -> list[str]:
    ignored = [
        f"{name} is ignored: all state is in one SQLite file, {paths.database}."
        for name in _RETIRED_VARIABLES
        if environ.get(name)
    ]
    return ignored + settings.security.warnings()


def _refuse_near_misses(usual: Path, used: tuple[Path, ...], environ: Mapping[str, str]) -> None:
    """Refuses what is nearly the configuration: ignoring it would send code to other models.

    `usual` is where the configuration belongs, and `used` is what is about to be read.
    """
    for variable in _MISTAKEN_VARIABLES:
        if environ.get(variable):
            raise ConfigError(f"{variable} is not read; set EXPERT_COUNCIL_CONFIG in its place.")
    found = list(_files(usual.parent, _IN_OUR_FOLDER))
    if not used:
        found += _elsewhere(usual, environ)
    for file in found:
        if not file.exists():
            raise ConfigError(f"{file} is a link to a file that is not there; fix or remove it.")
        if not any(file.samefile(each) for each in used):
            remedy = "merge it into" if usual.exists() else "move it, as YAML or JSON, to"
            raise ConfigError(
                f"{file} looks like a configuration, but is not read; {remedy} {usual}, "
                "name it with --config, or remove it."
            )


def _elsewhere(usual: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    home, base = Path.home(), usual.parent.parent
    folders = [base / "expert_council", home / ".expert-council", home / ".config/ai-council"]
    if not environ.get("XDG_CONFIG_HOME"):  # Linux's place, on a system that has another
        folders.append(home / ".config/expert-council")
    for folder in folders:
        yield from _files(folder, _IN_OUR_FOLDER)
    yield from _files(base, _BESIDE_OUR_FOLDER)


def _files(folder: Path, pattern: re.Pattern[str]) -> Iterator[Path]:
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return
    paths = (folder / name for name in names if pattern.fullmatch(name))
    yield from (path for path in paths if not path.is_dir())
