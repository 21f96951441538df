"""Reading the errors of clients that miss a search server. Pure."""

import re
from collections.abc import Iterable

from packaging.specifiers import Specifier

from orchestrator.environments.services.service import KINDS, Service
from orchestrator.toolchains.python.requirement_lines import name_of, parse
from orchestrator.toolchains.versions import numbers

NO_SEARCH_SERVER = re.compile(
    r"(opensearchpy|elasticsearch)\.exceptions\.ConnectionError: (.{0,1000})"
)
_HTTP_ADDRESS = re.compile(r"host(?:='| )([\w.-]+)(?:', port=|:)(\d{1,5})|to resolve '([\w.-]+)'")
_FIRST_THAT_REFUSES_OPENSEARCH = (7, 14)


def missed_search_server(text: str, requirements: Iterable[str]) -> tuple[str, Service] | None:
    """Not in place of a hosted one. Older clients name no address."""
    error = NO_SEARCH_SERVER.search(text)
    if not error or (error[1] == "elasticsearch" and not _takes_opensearch(requirements)):
        return None
    found, kind = _HTTP_ADDRESS.search(error[2]), KINDS["opensearch"]
    host = (found[1] or found[3]) if found else "localhost"
    port = int(found[2] or kind.port) if found else kind.port
    if ("." in host and host != "127.0.0.1") or not kind.is_near(port):
        return None
    hosts = (host,) * (host not in ("localhost", "127.0.0.1"))
    service = Service(kind=kind.name, hosts=hosts, ports=(port,) * (port != kind.port))
    return f"No OpenSearch answers at {host}:{port}.", service


def _takes_opensearch(requirements: Iterable[str]) -> bool:
    """Elasticsearch's clients 7.0 to 7.13 do."""
    clients = (parse(line) for line in requirements if name_of(line) == "elasticsearch")
    return any(_allows_only_those(each) for c in filter(None, clients) for each in c.specifier)


def _allows_only_those(limit: Specifier) -> bool:
    version = numbers(limit.version)
    if limit.operator == "<":
        return (7, 0, 0) < version <= (*_FIRST_THAT_REFUSES_OPENSEARCH, 0)
    is_limit = limit.operator in ("==", "<=") or (limit.operator == "~=" and len(version) > 2)
    return is_limit and (7, 0) <= version < _FIRST_THAT_REFUSES_OPENSEARCH
