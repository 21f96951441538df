"""Filling the templates. Every value is escaped, and its hidden characters are named."""

import base64
import hashlib
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from orchestrator.domain.executions import short_id
from orchestrator.page import text
from orchestrator.page.button_names import with_button_names
from orchestrator.support.text import counted
from orchestrator.support.units import dollars, duration

_TEMPLATES = Path(__file__).with_name("templates")
# Both stand in every page, so that an exported file is made in the same way and needs no other.
_STYLE = Markup((_TEMPLATES / "page.css").read_text(encoding="utf-8"))
_SCRIPT = Markup((_TEMPLATES / "page.js").read_text(encoding="utf-8"))


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


CONTENT_POLICY = (
    f"default-src 'none'; style-src {_hash(_STYLE)}; script-src {_hash(_SCRIPT)}; "
    "img-src data:; base-uri 'none'"
)


def _shown(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return text.visible(value)
    return "" if value is None else value


_environment = Environment(
    loader=FileSystemLoader(_TEMPLATES),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals |= {"style": _STYLE, "script": _SCRIPT, "content_policy": CONTENT_POLICY}
_environment.filters |= {
    each.__name__: each
    for each in (
        *(text.age, text.clock, text.code, counted, text.local_time, text.path, text.prose),
        *(dollars, duration, short_id, with_button_names),
    )
}


def render(template: str, *, home: str | None, **values: object) -> str:
    """`home` is the path of the list of runs. With None, the page has no link, form or refresh."""
    return _environment.get_template(template).render(home=home, **values)


def load_templates() -> None:
    """Compiles them all, so that the first visit to each page does not wait for that."""
    for name in _environment.list_templates(extensions=["html"]):
        _environment.get_template(name)
