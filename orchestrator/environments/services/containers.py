"""From a container that a workflow or a compose file describes, to a service. Pure.

Only its image, names, variables and port numbers are read. No mount, privilege or port of the
host can follow from it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from orchestrator.environments.services.service import KINDS, Account, Service
from orchestrator.toolchains.manifests import dig

_KINDS_BY_IMAGE = {
    r"postgres(ql)?([-_]?\d.*)?|postgis|pgvector|timescaledb(-ha)?|pgautoupgrade": "postgresql",
    r"mysql(-server)?|percona(-server)?": "mysql",
    r"mariadb": "mariadb",
    r"redis(-stack(-server)?)?|keydb|dragonfly": "redis",
    r"valkey": "valkey",
    r"mongo(db)?(-community-server)?": "mongodb",
    r"memcached": "memcached",
    r"opensearch": "opensearch",
    r"s3(mock)?|minio|localstack|moto(server)?": "s3",
}
_NAMED_FOR_SOMETHING_ELSE = ("pgvector", "timescaledb", "percona", "keydb", "dragonfly")
"""The number that such an image's tag begins with is not the server's version."""
_NOT_OFFERED = re.compile(
    r"elasticsearch|opensearch|rabbitmq|kafka|clickhouse|cassandra|mssql|neo4j"
    r"|cockroach|oracle|meilisearch|influxdb|couchdb|nats"
)
_PORTS = {"localstack": (4566,), "s3mock": (9090,), "moto": (5000,)}
"""Of images whose own port is not that of their kind."""
_MYSQL_OPTION = re.compile(
    r"--(sql[-_]mode|character[-_]set[-_]server|collation[-_]server|default[-_]time[-_]zone)"
    r"""[ =](?!--)["']?([\w,+:/-]{0,300})(?<!,)["']?(?!\S)""",
    re.ASCII,
)
_PORT = re.compile(r"(?:.*?(\d{1,5}):)?(\d{1,5})(?:/tcp)?")


def service_of_container(
    image: str,
    *,
    hosts: Sequence[str] = (),
    env: Mapping[str, str] = MappingProxyType({}),
    ports: Any = (),
    command: str = "",
) -> Service | None:
    """None for an image of any other program."""
    name, _, tag = image.partition("@")[0].rpartition("/")[2].lower().partition(":")
    kind = next((k for images, k in _KINDS_BY_IMAGE.items() if re.fullmatch(images, name)), None)
    if kind is None:
        return None
    version = re.search(r"pg(\d\d)", tag)
    if not version and kind != "s3" and not name.startswith(_NAMED_FOR_SOMETHING_ELSE):
        version = re.match(r"v?(\d{1,2}(\.\d{1,2})?)", tag)
    replica_set = re.search(r"--replSet[ =]([\w-]+)", command)
    own_ports = _PORTS.get(name, (KINDS[kind].port,))
    # MinIO's page for people has a port too, which a server of the tests may need.
    pairs = [pair for pair in published_ports(ports) if kind != "s3" or pair[1] in own_ports]
    return Service(
        kind=kind,
        version=version[1] if version else "",
        hosts=tuple(hosts),
        ports=(*(port for pair in pairs for port in pair), *_PORTS.get(name, ())),
        accounts=tuple(_accounts(kind, env, command)),
        extensions={"pgvector": ("vector",), "postgis": ("postgis",)}.get(name, ()),
        replica_set=replica_set[1] if replica_set else "",
        sorts_by_bytes=_sorts_by_bytes(tag, env) if kind == "postgresql" else None,
        settings=_mysql_settings(command) if KINDS[kind].protocol == "mysql" else None,
    )


def _mysql_settings(command: str) -> tuple[tuple[str, str], ...]:
    """Sorted, since setting the character set resets the collation."""
    options = _MYSQL_OPTION.findall(command)
    given = {name.replace("-", "_").removeprefix("default_"): value for name, value in options}
    return tuple(sorted(given.items()))


def _sorts_by_bytes(tag: str, env: Mapping[str, str]) -> bool:
    """Alpine's C library does so in every locale. The first setting here overrules the others."""
    options = env.get("POSTGRES_INITDB_ARGS", "")
    if re.search("--locale-provider[ =]icu", options):
        return False
    locales = (
        *re.findall(r"""--lc-collate[ =]["']?([\w.-]+)""", options),
        *re.findall(r"""--locale[ =]["']?([\w.-]+)""", options),
        *["C"] * ("--no-locale" in options),
        *(env.get(name) for name in ("LC_ALL", "LC_COLLATE", "LANG")),
    )
    locale = next(filter(None, locales), "")
    return "alpine" in tag or locale.partition(".")[0] in ("C", "POSIX")


def not_offered(images: Iterable[str]) -> tuple[str, ...]:
    """The names of the well-known servers among them that no sandbox runs."""
    others = (image for image in images if service_of_container(image) is None)
    return tuple(sorted({found[0] for image in others if (found := _NOT_OFFERED.search(image))}))


def published_ports(ports: Any) -> Iterator[tuple[int, int]]:
    """Each outer port with its inner one."""
    for port in ports if isinstance(ports, list | tuple) else ():
        text = f"{dig(port, 'published')}:{dig(port, 'target')}" if dig(port, "target") else port
        if found := _PORT.fullmatch(str(text)[:100]):
            yield int(found[1] or found[2]), int(found[2])


def _accounts(kind: str, env: Mapping[str, str], command: str) -> Iterator[Account]:
    def given(prefixes: str, ending: str) -> str:
        names = (name for name in env if re.fullmatch(f"({prefixes})_({ending})", name))
        return env[name] if (name := next(names, None)) else ""

    def account(prefixes: str) -> Account:
        endings = ("USER|USERNAME", "PASSWORD", "DB|DATABASE")
        return Account(*(given(prefixes, ending) for ending in endings))

    if kind == "postgresql":
        own = account("POSTGRES|POSTGRESQL")
        yield Account(own.user or "postgres", own.password, own.database or own.user or "postgres")
    elif kind in ("mysql", "mariadb"):
        own = account("MYSQL|MARIADB")
        yield own if own.user else Account(database=own.database)
        if password := given("MYSQL|MARIADB", "ROOT_PASSWORD"):
            yield Account("root", password)
    elif kind == "mongodb":
        yield account("MONGO_INITDB_ROOT|MONGO_INITDB|MONGODB_ROOT|MONGODB|MONGO")
    elif kind == "s3":
        listed = given("MINIO", "DEFAULT_BUCKETS").replace(",", " ").split()
        yield from (Account(database=each.partition(":")[0]) for each in listed)
    elif required := re.search(r"""--requirepass[ =]["']?([^\s"']+)""", command):
        yield Account(password=required[1])
