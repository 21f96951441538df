"""How a host starts this installation's server, and which variables the server reads."""

import re
import shutil
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from os.path import normpath
from pathlib import Path

from orchestrator.config.loading import Configuration
from orchestrator.council.delegation.processes import own_command
from orchestrator.providers.vendors import VENDORS

KEY_VARIABLES = tuple(name for vendor in VENDORS.values() for name in vendor.key_variables)
SETTING_VARIABLES = (
    *("EXPERT_COUNCIL_CONFIG", "EXPERT_COUNCIL_DATA_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME"),
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "OLLAMA_HOST"),
)
_OWN_PREFIXES = ("EXPERT_COUNCIL_", "AI_COUNCIL_")
# A key is withheld from its vendor while one of these says that it is another service's.
_REDIRECTS = tuple(f"{name.upper()}_BASE_URL" for name in VENDORS)
_PLACEHOLDER = re.compile(rb"\$\{(\w+)\}")


@dataclass(frozen=True, slots=True)
class Launch:
    command: tuple[str, ...]
    keys: tuple[str, ...]
    """Variables that may also be kept in the `.env` beside the configuration."""
    settings: tuple[str, ...]
    present: frozenset[str]
    """Those of both kinds that are set now."""

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys((*self.keys, *self.settings)))


def describe_launch(
    configuration: Configuration, environ: Mapping[str, str], *, name_config: bool
) -> Launch:
    arguments = ["serve", *(["--config", normpath(configuration.files[0])] if name_config else [])]
    script = shutil.which("expert-council", path=sysconfig.get_path("scripts"))
    keys = [*KEY_VARIABLES, *(name for file in configuration.files for name in _named_in(file))]
    settings = [
        *SETTING_VARIABLES,
        *sorted(name for name in environ if name.startswith(_OWN_PREFIXES) or name in _REDIRECTS),
        *([] if script else ["PYTHONPATH"]),
    ]
    # The project is the host's to choose, not that of the shell in which `install` ran.
    settings = [name for name in settings if name != "EXPERT_COUNCIL_WORKSPACE"]
    return Launch(
        tuple([script, *arguments] if script else own_command(*arguments)),
        tuple(dict.fromkeys(keys)),
        tuple(dict.fromkeys(settings)),
        frozenset(name for name in (*keys, *settings) if environ.get(name)),
    )


def _named_in(file: Path) -> list[str]:
    lines = (line for line in file.read_bytes().splitlines() if not line.lstrip().startswith(b"#"))
    return [name.decode() for line in lines for name in _PLACEHOLDER.findall(line)]
