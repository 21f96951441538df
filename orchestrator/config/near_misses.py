"""Refusing what is nearly the configuration. Passed over, it would let code go to other models."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from orchestrator.domain.errors import ConfigError

_ENDING = r"(\.(ya?ml|json[c5]?|toml|txt))"
_PRODUCT = r"expert[-_]?council"
_IN_OUR_FOLDER = re.compile(rf"(config(uration)?|settings|{_PRODUCT}){_ENDING}*", re.IGNORECASE)
_BESIDE_OUR_FOLDER = re.compile(rf"{_PRODUCT}{_ENDING}+", re.IGNORECASE)
_VARIABLES = ("EXPERT_COUNCIL_CONFIG_FILE", "EXPERT_COUNCIL_CONFIG_PATH", "AI_COUNCIL_CONFIG")


def refuse_near_misses(usual: Path, used: tuple[Path, ...], environ: Mapping[str, str]) -> None:
    """`usual` is where the configuration belongs, and `used` is what is about to be read."""
    for variable in _VARIABLES:
        if environ.get(variable):
            raise ConfigError(f"{variable} is not read; set EXPERT_COUNCIL_CONFIG in its place.")
    found = list(_files(usual.parent, _IN_OUR_FOLDER))
    if not used:
        found += _elsewhere(usual, environ)
    for file in found:
        if not file.exists():
            raise ConfigError(f"{file} is a link to a file that is not there; mend or remove it.")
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
