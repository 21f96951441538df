"""The server's log: on stderr, as text or JSON, with no key in it."""

import json
import logging
from collections.abc import Callable

from orchestrator.config.settings import Settings
from orchestrator.support.text import iso_time, printable


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, redact: Callable[[str], str]) -> None:
        super().__init__()
        self._as_json, self._redact = as_json, redact

    def format(self, record: logging.LogRecord) -> str:
        time, message = iso_time(record.created), self._redact(super().format(record))
        if self._as_json:
            return json.dumps({"time": time, "level": record.levelname, "message": message})
        return f"{time} {record.levelname} {printable(message)}"


def start_logging(settings: Settings, redact: Callable[[str], str]) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.log_format == "json", redact))
    # Libraries stay at warnings, since their debug output holds prompts and headers.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("orchestrator").setLevel(settings.log_level)
