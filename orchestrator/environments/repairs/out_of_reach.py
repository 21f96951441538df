"""Reading the errors of tests that need what no sandbox has. Pure."""

import re
from dataclasses import replace

from orchestrator.domain.sandbox_limits import NEEDS_A_BROWSER, NEEDS_DOCKER, NEEDS_INTERNET
from orchestrator.environments.repairs.repair import Cause, Repair, RepairKind, in_project_file
from orchestrator.environments.repairs.service_errors import NO_SERVER_FOR_IMAGE, missing_extension
from orchestrator.environments.repairs.situation import Situation
from orchestrator.environments.repairs.tracebacks import after_last_frame, frames
from orchestrator.environments.services.addresses import hosts_in

_OTHER_SERVERS = {
    r"opensearchpy": "another OpenSearch server",
    r"elastic_transport|elasticsearch\w*\.exceptions|port=9200\b": "Elasticsearch",
    r"/pika/|pika\.exceptions|aiormq": "RabbitMQ",
    r"/smtplib\.py|aiosmtplib": "a mail server",
    r"/azure/storage/": "Azure's storage or its emulator",
    r"clickhouse_(driver|connect)": "ClickHouse",
    r"EndpointConnectionError.{0,60}http://": "a server for one of Amazon's services",
}
"""By what their clients' errors hold."""
_TURN_IT_OFF = (
    "If the project has a variable that turns it off, set that under `env` in "
    ".expert-council.yaml. Otherwise leave these tests out."
)
_REFUSED = re.compile("Connection refused|Could not connect|AMQPConnectionError")
_PASSES_ON = re.compile(
    r"/lib/python[\d.]+/(?!site-packages/)|/site-packages/(requests|urllib3|http\w+|aio\w+|anyio)/"
)
"""Python's own code and HTTP clients, which only make the request that other code asks for."""
_UNRESOLVED = re.compile(
    r"(?:Failed to resolve '|Cannot connect to host |Pool\(host='|getaddrinfo E\w+ )"
    r"([\w.-]{1,100})"
)
_UNREACHED = re.compile(
    r"(?i:failed to|cannot|can't|could not|couldn't|unable to) (?:reach|connect to|contact)"
    r".{0,60}?https?://([\w-]{1,100})(?![\w.@-])"
)
_OWN_SERVER = re.compile(
    r"host='(?:localhost|127\.0\.0\.1|0\.0\.0\.0)', port=(\d{2,5})\).{0,400}Connection refused"
)


def out_of_reach(text: str, situation: Situation) -> list[Cause]:
    return [replace(cause, is_out_of_reach=True) for cause in _causes(text, situation)]


def _causes(text: str, situation: Situation) -> list[Cause]:
    if image := NO_SERVER_FOR_IMAGE.search(text):
        remedy = "Under `env` in .expert-council.yaml, set what turns that container off."
        return [Cause(f"They start a container of {image[1]}, which no sandbox can.", remedy)]
    if NEEDS_DOCKER.search(text):
        return [no_docker()]
    if NEEDS_A_BROWSER.search(text):
        remedy = "None is needed if other tests cover the code: these count neither way."
        return [Cause("They need a browser, which no sandbox has.", remedy)]
    if extension := missing_extension(text):
        remedy = (
            "Name an image that has it in .devcontainer/devcontainer.json. In "
            ".expert-council.yaml, list only your other `services`, and start that image's server "
            "under `prepare`."
        )
        return [Cause(f"No package of PostgreSQL's extension {extension} is known.", remedy)]
    if causes := _other_server(text, situation):
        return causes
    if own := _OWN_SERVER.search(text):
        step = situation.server and _starting(situation.server, own[1])
        remedy = (
            "If that is your application, start it under `prepare` in .expert-council.yaml, as in "
            "`make serve >/tmp/log 2>&1 & sleep 5`."
        )
        repair = Repair(RepairKind.STEP, step) if step and situation.mostly_fails else None
        return [Cause(f"No web server answers at localhost:{own[1]}.", remedy, repair)]
    if NEEDS_INTERNET.search(text) and situation.mostly_fails:
        asking = [frame for frame in frames(text) if not _PASSES_ON.search(frame.path)]
        where = f" at {asking[-1]}" if asking else ""
        remedy = (
            "Under `env` in .expert-council.yaml, set what turns that request off, or points it at "
            "a service on localhost. If nothing does, make the request only when it is needed, or "
            "replace it in the tests' set-up, such as conftest.py."
        )
        return [Cause(f"The code asks for the internet{where}, which no sandbox has.", remedy)]
    if NEEDS_INTERNET.search(text):
        remedy = "None is needed: they count neither way."
        return [Cause("They need the internet, which no sandbox has.", remedy)]
    return []


def _other_server(text: str, situation: Situation) -> list[Cause]:
    """Many applications do without such a server when they are given no address for it."""
    unreached = _unreached_container(text, situation)
    host = _unresolved_container(text) or unreached
    addresses = [n for n, value in situation.inferred.items() if host in hosts_in(n, value)]
    known = (name for sign, name in _OTHER_SERVERS.items() if re.search(sign, text))
    server = next(known, host and f"the server {host}")
    if not (server and (unreached or NEEDS_INTERNET.search(text) or _REFUSED.search(text))):
        return []
    cause = f"They need {server}, which no sandbox runs."
    if not situation.mostly_fails:
        return [Cause(cause, _TURN_IT_OFF)]
    if host and addresses:
        remedy = f"They may do without it. {in_project_file('env', dict.fromkeys(addresses, ''))}"
        return [Cause(cause, remedy, Repair(RepairKind.NO_ADDRESS, host, is_guess=True))]
    own = [frame for frame in frames(text) if frame.is_in_project]
    return [Cause(cause, f"It is used at {own[-1]}. {_TURN_IT_OFF}" if own else _TURN_IT_OFF)]


def _unresolved_container(text: str) -> str | None:
    """A host whose name has no dot is no host of the internet."""
    hosts = _UNRESOLVED.findall(text) if NEEDS_INTERNET.search(text) else []
    return next((host for host in hosts[-1:] if "." not in host and host != "localhost"), None)


def _unreached_container(text: str, situation: Situation) -> str | None:
    """In the project's own words, so it counts only for a host that a variable points to."""
    given = {host for name, value in situation.inferred.items() for host in hosts_in(name, value)}
    running = {"localhost", *(host for service in situation.services for host in service.hosts)}
    hosts = _UNREACHED.findall(after_last_frame(text))
    return next((host for host in hosts if host in given - running), None)


def _starting(server: str, port: str) -> str:
    """It ends when the port is open, or fails with the server's last words."""
    is_open = f"bash -c ': </dev/tcp/127.0.0.1/{port}' 2>/dev/null"
    is_alive = "kill -0 $! 2>/dev/null || { tail /tmp/server.log; exit 1; }"
    return f"({server}) >/tmp/server.log 2>&1 & until {is_open}; do {is_alive}; sleep 0.1; done"


def no_docker() -> Cause:
    return Cause(
        "They start containers of their own, which no sandbox can.",
        "Name the servers under `services` in .expert-council.yaml, and under `env` set what makes "
        "the tests use those.",
        is_out_of_reach=True,
    )
