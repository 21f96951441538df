"""Reading the errors of database and cache clients. Pure."""

import re
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.environments.repairs.search_errors import NO_SEARCH_SERVER, missed_search_server
from orchestrator.environments.repairs.settings_files import ProjectSettings
from orchestrator.environments.services.containers import service_of_container
from orchestrator.environments.services.service import (
    EXTENSIONS,
    KINDS,
    Account,
    Service,
    merged,
)

_CLIENTS = {
    "postgresql": r"psycopg|asyncpg|postgres|pg8000|PGSQL|PG::|\b5432\b",
    "mysql": r"mysql|mariadb|\b3306\b",
    "redis": r"redis|valkey|\b6379\b",
    "mongodb": r"mongo|ServerSelectionTimeout|\b27017\b",
    "memcached": r"memcache|pylibmc|\b11211\b",
    "opensearch": r"opensearchpy|\ASkipped: .{0,200}opensearch",
}
_NO_CONNECTION = re.compile(
    r"connection refused|ECONNREFUSED|Connect call failed|can't connect to|could not connect"
    r"|Is the server running|Cannot assign requested address|ServerSelectionTimeout"
    r"|Error \d+ (while )?connecting to|connection (is bad|failed)|failed to connect"
    r"|(?s:asyncpg.{0,3000}gaierror)",
    re.IGNORECASE,
)
_SKIPPED_WITHOUT = re.compile(
    r"\ASkipped: .{0,200}(not (running|available|reachable)|unavailable|no \w+ server|need"
    r"|requires?"
    r"|(cannot|could not|can't|unable to) connect)",
    re.IGNORECASE,
)
_UNKNOWN_HOST = re.compile(
    r"""translate host name "([\w.-]+)"|resolve host '([\w.-]+)'"""
    r"""|Unknown (?:MySQL )?server host '([\w.-]+)'"""
    r"|Error -\d connecting to ([\w.-]+):|server on '([\w.-]+)' \(\[Errno -\d"
    r"|([\w.-]+):27017: \[Errno -\d|getaddrinfo E\w+ ([\w.-]+)|lookup ([\w.-]+) on"
)
_PORT = re.compile(
    r"(?:port |connecting to [\w.-]+:|(?:localhost|127\.0\.0\.1)(?::|', ))(\d{4,5})\b"
)
_POSTGRESQL_NAME = re.compile(
    r'(?:FATAL:|\wError:|error:) +(role|database) "([\w@.-]+)" does not exist'
)
_MYSQL_DATABASE = re.compile(r"Unknown database '([\w@.-]+)'")
_EXTENSION = re.compile(r'extension "(\w+)" is not available|/extension/(\w+)\.control')
_NO_ICU = re.compile(
    r'ICU is not supported in this build|collation "[\w-]+-x-icu" .*does not exist'
)
_NO_PASSWORD_GIVEN = re.compile(
    r"NOAUTH |(redis|valkey).*AuthenticationError: Authentication required"
)
_NO_PASSWORD_SET = re.compile("AUTH <password> called without any password configured")
_OTHER_PASSWORD = re.compile(r"Access denied for user \\?'([\w.-]*).{0,200}\(using password: ")
_NO_S3 = re.compile(r'Could not connect to the endpoint URL: "http://([\w.-]+):(90\d\d|4566)/')
"""At the ports of MinIO and LocalStack. A test of a failing connection picks another."""
NO_SERVER_FOR_IMAGE = re.compile(r"The sandbox has no server for the image ([\w./:@-]+)")
"""From `council_servers.py`, which stands in for Testcontainers' Docker."""
_REPLICA_SET = re.compile(r"only (allowed|supported) on (a )?replica set")
_SETTINGS = (
    (_NO_ICU, "This PostgreSQL has no ICU.", Service(kind="postgresql", needs_icu=True)),
    (
        _NO_PASSWORD_GIVEN,
        "Redis asks for a password.",
        Service(kind="redis", needs_no_password=True),
    ),
    (_NO_PASSWORD_SET, "Redis has no password.", Service(kind="redis", needs_password=True)),
    (_OTHER_PASSWORD, "MySQL refuses the login.", Service(kind="mysql", needs_no_password=True)),
    (_REPLICA_SET, "MongoDB is no replica set.", Service(kind="mongodb", replica_set="rs0")),
)
"""Errors that ask for one setting of a server, each with its cause."""


def service_cause(
    text: str, running: Sequence[Service], settings: ProjectSettings, requirements: Sequence[str]
) -> tuple[str, Service] | None:
    """A sentence, and what the services lack. None if they lack nothing that the error names."""
    for cause, wanted in (*_in_settings(text, running, settings), *_wanted(text, requirements)):
        if merged([*running, wanted]) != merged(running):
            return cause, wanted
    return None


def missing_extension(text: str) -> str:
    """The name of PostgreSQL's extension, or nothing."""
    found = _EXTENSION.search(text)
    return (found[1] or found[2]) if found else ""


def _in_settings(
    text: str, running: Sequence[Service], settings: ProjectSettings
) -> list[tuple[str, Service]]:
    """An error names no bucket and no password, so those of the project's settings are taken."""
    if "NoSuchBucket" in text and any(service.kind == "s3" for service in running):
        accounts = tuple(Account(database=name) for name in settings.buckets)
        return [("S3 lacks a bucket.", Service(kind="s3", accounts=accounts))]
    refused = _OTHER_PASSWORD.search(text)
    accounts = tuple(
        each for each in settings.mysql_accounts if refused and each.user == refused[1]
    )
    return [("MySQL refuses the login.", Service(kind="mysql", accounts=accounts))] * bool(accounts)


def _wanted(text: str, requirements: Sequence[str]) -> list[tuple[str, Service]]:
    if found := _POSTGRESQL_NAME.search(text):
        account = Account(user=found[2]) if found[1] == "role" else Account(database=found[2])
        cause = f"PostgreSQL has no {found[1]} {found[2]}."
        return [(cause, Service(kind="postgresql", accounts=(account,)))]
    if found := _MYSQL_DATABASE.search(text):
        service = Service(kind="mysql", accounts=(Account(database=found[1]),))
        return [(f"MySQL has no database {found[1]}.", service)]
    if (name := missing_extension(text)) in EXTENSIONS:
        service = Service(kind="postgresql", extensions=(name,))
        return [(f"PostgreSQL lacks the extension {name}.", service)]
    for sign, cause, service in _SETTINGS:
        if sign.search(text):
            return [(cause, service)]
    if found := NO_SERVER_FOR_IMAGE.search(text):
        asked = service_of_container(found[1])
        if asked and asked.protocol in ("postgresql", "redis"):
            return [(f"Testcontainers asks for {found[1]}.", replace(asked, accounts=()))]
    if found := _NO_S3.search(text):
        host, port = found[1], int(found[2])
        service = Service(kind="s3", hosts=(host,), ports=(port,) * (port != KINDS["s3"].port))
        return [(f"No S3 answers at {host}:{port}.", service)]
    if NO_SEARCH_SERVER.search(text):
        return list(filter(None, [missed_search_server(text, requirements)]))
    return _unreachable(text)


def _unreachable(text: str) -> list[tuple[str, Service]]:
    host = _UNKNOWN_HOST.search(text)
    if not (host or _NO_CONNECTION.search(text) or _SKIPPED_WITHOUT.search(text)):
        return []
    # The end of a traceback names the client that failed; its start may name any.
    ends = {
        kind: found[-1].end()
        for kind, sign in _CLIENTS.items()
        if (found := list(re.finditer(sign, text, re.IGNORECASE)))
    }
    if not ends:
        return []
    ports = [int(port) for port in _PORT.findall(text)[-1:]]
    usual = (kind for kind in ends if KINDS[kind].port in ports)
    kind = next(usual, None) or max(ends, key=ends.__getitem__)
    hosts = tuple(filter(None, host.groups())) if host else ()
    # A test of a failing connection picks a port far from the usual one.
    near = tuple(port for port in ports if KINDS[kind].is_near(port))
    if ports and not near:
        return []
    where = " at " + ":".join([*(hosts or ["localhost"]), *map(str, near)])
    others = tuple(port for port in near if port != KINDS[kind].port)
    return [
        (f"No {KINDS[kind].title} answers{where}.", Service(kind=kind, hosts=hosts, ports=others))
    ]
