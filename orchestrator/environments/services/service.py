"""A service as a project asks for it, and the kinds that can be had. Pure."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from orchestrator.toolchains.versions import dotted, numbers

T = TypeVar("T")

_HOST = re.compile(r"(?!localhost$|[\d.]+$)\w[\w.-]{0,99}", re.ASCII)
_ACCOUNT_NAME = re.compile(r"[\w@.-]{0,63}", re.ASCII)
_MOST_OF_EACH = 16
_OLDEST_WITH_PGVECTOR = (14,)
_OLDEST_WITH_ICU = (17,)


@dataclass(frozen=True, slots=True, kw_only=True)
class Kind:
    """One server program."""

    name: str
    title: str
    protocol: str
    """Kinds with the same protocol can stand in for each other, so only one of them runs."""
    port: int
    versions: tuple[str, ...]
    """The series that can be had, the default first."""
    package: str
    from_debian: bool = False
    """Otherwise the package is conda-forge's."""
    starts_slowly: bool = False
    """A compose file alone is then no reason to run it."""

    def is_near(self, port: int) -> bool:
        """Whether a project would pick it in place of the usual port."""
        return abs(port - self.port) < 20 or str(self.port)[:3] in str(port)


KINDS: Mapping[str, Kind] = {
    kind.name: kind
    for kind in (
        Kind(
            name="postgresql",
            title="PostgreSQL",
            protocol="postgresql",
            port=5432,
            versions=("17", "18", "16", "15", "14", "13", "12"),
            package="postgresql",
        ),
        Kind(
            name="mysql",
            title="MySQL",
            protocol="mysql",
            port=3306,
            versions=("8.4", "8.0", "9.6"),
            package="mysql-server",
        ),
        Kind(
            name="mariadb",
            title="MariaDB",
            protocol="mysql",
            port=3306,
            versions=("10.11",),
            package="mariadb-server",
            from_debian=True,
        ),
        Kind(
            name="redis",
            title="Redis",
            protocol="redis",
            port=6379,
            versions=("7.4", "8.8", "7.2", "7.0", "6.2"),
            package="redis-server",
        ),
        Kind(
            name="valkey",
            title="Valkey",
            protocol="redis",
            port=6379,
            versions=("9.0",),
            package="valkey-server",
        ),
        Kind(
            name="mongodb",
            title="MongoDB",
            protocol="mongodb",
            port=27017,
            versions=("8.0", "7.0", "6.0", "5.0", "4.2"),
            package="mongodb",
        ),
        Kind(
            name="memcached",
            title="memcached",
            protocol="memcached",
            port=11211,
            versions=("1.6",),
            package="memcached",
            from_debian=True,
        ),
        Kind(
            name="opensearch",
            title="OpenSearch",
            protocol="opensearch",
            port=9200,
            versions=("2.19", "3.5"),
            package="opensearch",
            starts_slowly=True,
        ),
        Kind(
            name="s3",
            title="S3 (Moto)",
            protocol="s3",
            port=9000,
            versions=("5.1",),
            package="moto",
        ),
    )
}
EXTENSIONS: Mapping[str, str] = {"vector": "pgvector", "postgis": "postgis"}
"""The package of each PostgreSQL extension that is not among those that come with it."""
_OTHER_NAMES = {"postgres": "postgresql", "mongo": "mongodb", "memcache": "memcached"}


@dataclass(frozen=True, slots=True)
class Account:
    """A user with a database. Either may be empty. A Redis password has no user.

    For S3, the database is a bucket.
    """

    user: str = ""
    password: str = ""
    database: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Service:
    """One server, and how the project's tests reach it."""

    kind: str
    version: str = ""
    """As the project asks for it. Empty if it names none."""
    hosts: tuple[str, ...] = ()
    """Its names besides `localhost`."""
    ports: tuple[int, ...] = ()
    """Besides its usual one."""
    accounts: tuple[Account, ...] = ()
    extensions: tuple[str, ...] = ()
    replica_set: str = ""
    needs_no_password: bool = False
    """For Redis and MySQL: the tests give none or another than the project's files set."""
    needs_password: bool = False
    """For Redis: the tests give one, which a server without any refuses."""
    needs_icu: bool = False
    """For PostgreSQL: the tests use a collation of the library ICU."""
    sorts_by_bytes: bool | None = None
    """For PostgreSQL: whether its image puts `B` before `a`. None where only its name is known."""
    settings: tuple[tuple[str, str], ...] | None = None
    """For MySQL: its container's SQL mode, character set and time zone. Likewise None."""
    init_scripts: tuple[str, ...] = ()
    """Files of the repository that fill a new database."""

    @property
    def protocol(self) -> str:
        return KINDS[self.kind].protocol

    @property
    def offered_version(self) -> str:
        """The nearest series that can be had. Of two that are equally near, the newer."""
        versions, asked = KINDS[self.kind].versions, numbers(self.version)
        if "vector" in self.extensions:
            versions = tuple(each for each in versions if numbers(each) >= _OLDEST_WITH_PGVECTOR)
        if self.needs_icu:
            versions = tuple(each for each in versions if numbers(each) >= _OLDEST_WITH_ICU)
        if not asked:
            return versions[0]

        def distance(series: str) -> tuple[int, int, list[int]]:
            offered = (*numbers(series), 0)
            minor = abs(offered[1] - asked[1]) if asked[1:] and offered[0] == asked[0] else 0
            return abs(offered[0] - asked[0]), minor, [-number for number in offered]

        return min(versions, key=distance)

    @property
    def difference(self) -> str | None:
        """A sentence, if it runs in another series than the project's."""
        if self.kind == "s3":
            return "S3 is imitated by Moto, which checks no key and no signature."
        offered, title = numbers(self.offered_version), KINDS[self.kind].title
        asked = numbers(self.version)[: len(offered)]
        if offered[: len(asked)] == asked:
            return None
        return f"The project uses {title} {dotted(asked)}; the sandbox has {dotted(offered)}."


def kind_named(name: str) -> str | None:
    name = _OTHER_NAMES.get(name.lower(), name.lower())
    return name if name in KINDS else None


def merged(services: Iterable[Service]) -> tuple[Service, ...]:
    """One for each protocol, with the kind and version of the first, and the names of all."""
    by_protocol: dict[str, Service] = {}
    for service in services:
        first = by_protocol.get(service.protocol, service)
        version = first.version or (service.version if service.kind == first.kind else "")
        accounts = (*first.accounts, *service.accounts)
        has_an_image = first.sorts_by_bytes is not None or first.settings is not None
        with_an_image = first if has_an_image else service
        by_protocol[service.protocol] = replace(
            first,
            version=version,
            hosts=_distinct(filter(_HOST.fullmatch, (*first.hosts, *service.hosts))),
            ports=_distinct(p for p in (*first.ports, *service.ports) if 1024 <= p < 65536),
            accounts=_distinct(filter(_is_usable, accounts)),
            extensions=tuple(sorted({*first.extensions, *service.extensions})),
            replica_set=first.replica_set or service.replica_set,
            needs_no_password=first.needs_no_password or service.needs_no_password,
            needs_password=first.needs_password or service.needs_password,
            needs_icu=first.needs_icu or service.needs_icu,
            sorts_by_bytes=with_an_image.sorts_by_bytes,
            settings=with_an_image.settings,
            init_scripts=tuple(dict.fromkeys((*first.init_scripts, *service.init_scripts))),
        )
    return _without_port_clashes(list(by_protocol.values()))


def _without_port_clashes(services: list[Service]) -> tuple[Service, ...]:
    taken = {KINDS[service.kind].port for service in services}
    for at, service in enumerate(services):
        services[at] = replace(service, ports=tuple(p for p in service.ports if p not in taken))
        taken.update(service.ports)
    return tuple(services)


def _is_usable(account: Account) -> bool:
    """Names become part of SQL statements, so only plain ones are taken."""
    names_are_plain = all(map(_ACCOUNT_NAME.fullmatch, (account.user, account.database)))
    return account != Account() and names_are_plain and account.password.isprintable()


def _distinct(values: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(values))[:_MOST_OF_EACH]
