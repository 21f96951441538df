"""The files of variables that a project's containers and scripts load. Pure."""

import posixpath
import re
from collections.abc import Mapping

from orchestrator.environments.variables import for_the_sandbox, read_dotenv
from orchestrator.toolchains.folders import TreeFolder

EXAMPLE_WORDS = ("example", "sample", "template", "dist")
_EXAMPLES = ("{path}.{word}", "{path}-{word}", "{path}_{word}", "{stem}.{word}{ending}")


def text_or_example(path: str, top: TreeFolder, dotenv: Mapping[str, str]) -> str:
    """Each developer copies the example to that path. `dotenv` holds what has stand-ins."""
    stem, ending = posixpath.splitext(path)
    examples = (
        form.format(path=path, stem=stem, ending=ending, word=word)
        for word in EXAMPLE_WORDS
        for form in _EXAMPLES
    )
    return next(filter(None, (dotenv.get(p) or top.text(p) for p in (path, *examples))), "")


def plain_variables(text: str) -> dict[str, str]:
    """Not those that only a shell could work out."""
    if re.search(r"^\s*(if|case) ", text, re.MULTILINE):
        return {}
    return {n: v for n, v in for_the_sandbox(read_dotenv(text)).items() if not re.search("[$`]", v)}
