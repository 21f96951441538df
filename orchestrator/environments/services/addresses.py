"""What a project's variables say about its services: names, ports and accounts. Pure."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from orchestrator.environments.services.service import Account, Service, kind_named

_ADDRESS = re.compile(
    r"\b(postgres(?:ql)?|postgis|mysql|mariadb|redis|valkey|mongodb|memcached?)2?(?:\+\w+)?://[^\s,'\"]*"
)
_HOST_IN_ADDRESS = re.compile(r"://(?:[^\s/@]{0,200}@)?([\w.-]+)")
_HOST_VARIABLE = re.compile(r"(HOSTS?|HOSTNAME|SERVERS?|ENDPOINT)$")
_BUCKET = re.compile(r"BUCKET(_NAME)?$")
_PREFIXES = {
    "postgresql": ("POSTGRES_", "POSTGRESQL_", "PG_", "PG", "DB_", "DATABASE_", "SQL_"),
    "mysql": ("MYSQL_", "MARIADB_", "DB_", "DATABASE_"),
    "redis": ("REDIS_", "VALKEY_"),
    "mongodb": ("MONGO_", "MONGODB_"),
    "memcached": ("MEMCACHED_",),
    "opensearch": ("OPENSEARCH_",),
    "s3": ("MINIO_",),
}


def services_addressed(env: Mapping[str, str]) -> Iterator[Service]:
    """One for each address such as `postgresql://shop:secret@db:5433/shop`."""
    for found in _ADDRESS.finditer(" ".join(env.values())):
        kind = kind_named(found[1]) or "postgresql"
        with suppress(ValueError):
            address = urlsplit(found[0])
            database = "" if kind in ("redis", "valkey") else address.path.lstrip("/")
            user, password = unquote(address.username or ""), unquote(address.password or "")
            yield Service(
                kind=kind,
                hosts=(address.hostname or "localhost",),
                ports=(address.port,) if address.port else (),
                accounts=(Account(user, password, database),),
                extensions=("postgis",) if found[1] == "postgis" else (),
            )


def details_in(env: Mapping[str, str], services: Sequence[Service]) -> Iterator[Service]:
    """More names and accounts for `services`, and no other service."""
    protocols = {service.protocol for service in services}
    yield from (each for each in services_addressed(env) if each.protocol in protocols)
    if "s3" in protocols:
        buckets = (value for name, value in env.items() if _BUCKET.search(name))
        yield Service(kind="s3", accounts=tuple(Account(database=each) for each in buckets))
    for service in (each for each in services if each.kind != "s3"):
        for prefix in _PREFIXES[service.protocol]:
            found = _from_variables(service.kind, prefix, env)
            # Templates fill in a Redis password that nothing uses, and it would lock tests out.
            has_login = service.accounts or service.needs_password
            is_open = service.protocol == "redis" and not has_login
            yield replace(found, accounts=()) if is_open else found


def _from_variables(kind: str, prefix: str, env: Mapping[str, str]) -> Service:
    def given(*endings: str) -> str:
        return next(filter(None, (env.get(prefix + ending) for ending in endings)), "")

    port = given("PORT")
    account = Account(
        given("USER", "USERNAME"), given("PASSWORD", "PASS"), given("DB", "DATABASE", "NAME")
    )
    return Service(
        kind=kind,
        hosts=(given("HOST", "SERVER", "HOSTNAME"),),
        ports=(int(port),) if re.fullmatch(r"[0-9]{1,5}", port) else (),
        accounts=(account,),
    )


def pointing_to(services: Sequence[Service], env: Mapping[str, str]) -> dict[str, str]:
    """The variables that give an address or a login of one of them."""
    return {name: v for name, v in env.items() if _points_to_a_service(name, v, services)}


def _points_to_a_service(name: str, value: str, services: Sequence[Service]) -> bool:
    prefixes = tuple(prefix for service in services for prefix in _PREFIXES[service.protocol])
    hosts = {host for service in services for host in service.hosts}
    protocols = {service.protocol for service in services}
    is_address = any(each.protocol in protocols for each in services_addressed({name: value}))
    host = value.removeprefix("http://").partition(":")[0]
    return name.startswith(prefixes) or host in hosts or is_address


def hosts_in(name: str, value: str) -> set[str]:
    """The hosts that a variable points to."""
    if "://" in value or not _HOST_VARIABLE.search(name):
        return set(_HOST_IN_ADDRESS.findall(value))
    return {value.partition(":")[0]}
