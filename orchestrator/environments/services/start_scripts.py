"""The shell scripts that start a service with empty data. Pure.

No service can be reached from outside its container, so none guards its data: PostgreSQL and
MongoDB take any password, OpenSearch asks for none, and S3 takes any key.
None writes to a disk, so none waits for one.
"""

import hashlib
import json
import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from orchestrator.environments.services.places import DATA, MYSQL_SOCKET, folder_of
from orchestrator.environments.services.service import KINDS, Account, Service

MYSQL_OPTIONS = (
    "--datadir=$DATA --innodb-flush-log-at-trx-commit=0 --innodb-doublewrite=0 --skip-log-bin "
    "--performance-schema=0 --innodb-use-native-aio=0 --secure-file-priv="
)
ONLY_MYSQL = "--innodb-redo-log-capacity=8M --mysqlx=0"
TIME_ZONES = "/usr/share/zoneinfo"
"""The images of MySQL and MariaDB load these. Without them, `CONVERT_TZ` gives NULL."""
_NO_NEW_ROLE = re.compile(r"|postgres|public|none|pg_.*")
# A client that names no user takes the system's. Setting PGUSER would lock it out of a server that
# the tests start themselves. Either statement may fail, where the project has that name too.
_FOR_NO_USER = ('CREATE ROLE :"me" SUPERUSER LOGIN;', 'CREATE DATABASE :"me";')
# The databases are still empty, so no index has the old order. From PostgreSQL 15 on, each also
# records its locale's version, and the locale C has none.
_SORT_BY_BYTES = """UPDATE pg_database SET datcollate = 'C';
DO $$ BEGIN UPDATE pg_database SET datcollversion = NULL;
EXCEPTION WHEN undefined_column THEN END $$;"""
# MySQL 8.4 checks an unknown user with a random plugin. If that one is off, the error says so,
# and not that the login was refused. Other versions ignore the option.
_EVERY_LOGIN_PLUGIN = "--loose-mysql-native-password=ON"
# `wait_for COMMAND` returns when that succeeds, and fails if the server has ended.
_WAIT_FOR = """wait_for() {
  until "$@" >/dev/null 2>&1; do
    kill -0 "$SERVER" 2>/dev/null || { tail -n 20 "$DATA.log"; exit 1; }
    sleep 0.02
  done
}
port_is_open() { (exec 3<>"/dev/tcp/127.0.0.1/$1"); }"""
_IN_BACKGROUND = '>"$DATA.log" 2>&1 & SERVER=$!'
_PREPARE_MONGODB = """
import json, sys, time, pymongo
replica_set, accounts = json.loads(sys.argv[1])
client = pymongo.MongoClient("127.0.0.1", directConnection=True)
if replica_set:
    members = [{"_id": 0, "host": "localhost:27017"}]
    client.admin.command("replSetInitiate", {"_id": replica_set, "members": members})
    while not client.admin.command("isMaster")["ismaster"]:
        time.sleep(0.02)
for (database, user), password in {(d, u): p for d, u, p in reversed(accounts)}.items():
    client[database].command("createUser", user, pwd=password, roles=[])
"""
_OPENSEARCH_SETTINGS = (
    "discovery.type: single-node",
    "http.host: 0.0.0.0",
    "cluster.routing.allocation.disk.threshold_enabled: false",  # /tmp is small
    "node.store.allow_mmap: false",  # that would need a setting of the host's kernel
)
_OPENSEARCH_JAVA = "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1"  # the last shortens its start
_OPENSEARCH_IS_READY = r"""is_ready() (
  exec 3<>/dev/tcp/127.0.0.1/9200 &&
  printf 'GET /_cluster/health?wait_for_status=yellow HTTP/1.0\r\n\r\n' >&3 &&
  head -n 1 <&3 | grep ' 200 '
)"""
_BUCKET_NAME = re.compile(r"[a-z0-9][\w.-]{2,62}", re.ASCII)
_MAKE_BUCKETS = """
import http.client, sys
for bucket in sys.argv[1:]:
    server = http.client.HTTPConnection("127.0.0.1", 9000)
    server.request("PUT", f"/{bucket}")
    server.getresponse()  # a name that it refuses must not keep every test from running
"""


def start_script(service: Service) -> str:
    """It ends when the server is ready. Run it with `bash -e`."""
    port, folder = KINDS[service.kind].port, folder_of(service)
    forwards = (
        f"socat TCP-LISTEN:{other},fork,reuseaddr,nodelay TCP:127.0.0.1:{port},nodelay "
        f"{_IN_BACKGROUND}; wait_for port_is_open {other}"
        for other in service.ports
    )
    return "\n".join(
        (
            f"PATH={folder}/programs/bin:/usr/sbin:/usr/bin:/bin DATA={DATA}/{service.kind}",
            f"mkdir -p {DATA}",
            _WAIT_FOR,
            *_START[service.protocol](service),
            *forwards,
        )
    )


def init_command(service: Service, path: str) -> str:
    """Runs one of the project's `init_scripts`, as the official image of the service would."""
    account = next(iter(service.accounts), Account())
    password = next(iter(_passwords(service, "root")), "")
    if path.endswith(".sh"):
        env = {
            **dict.fromkeys(("POSTGRES_USER", "MYSQL_USER"), account.user),
            **dict.fromkeys(("POSTGRES_PASSWORD", "MYSQL_PASSWORD"), account.password),
            **dict.fromkeys(("POSTGRES_DB", "MYSQL_DATABASE"), account.database),
            "MYSQL_ROOT_PASSWORD": password,
        }
        return shlex.join(["env", *map("=".join, env.items()), "bash", f"./{path}"])
    if service.protocol == "postgresql":
        login = ["-U", account.user or "postgres", "-d", account.database or "postgres"]
        return shlex.join(["psql", "-Xq", "-h", "localhost", *login, "-f", f"./{path}"])
    login = ["-uroot", f"--password={password}", *filter(None, [account.database])]
    login += ["--force"] * service.needs_no_password  # such a server refuses to create users
    return f"{shlex.join(['mysql', *login])} <{shlex.quote(f'./{path}')}"


def _postgresql(service: Service) -> Iterator[str]:
    users = {a.user for a in service.accounts if not _NO_NEW_ROLE.fullmatch(a.user)}
    owners = {
        a.database or a.user: a.user if a.user in users else "postgres"
        for a in reversed(service.accounts)
    }
    statements = [_SORT_BY_BYTES] if service.sorts_by_bytes else []
    statements += [f'CREATE ROLE "{user}" SUPERUSER LOGIN;' for user in sorted(users)]
    for database, owner in owners.items():
        if database not in ("", "postgres", "template0", "template1"):
            statements.append(f'CREATE DATABASE "{database}" OWNER "{owner}";')
    if "postgis" in service.extensions:  # as its image does
        statements += [f'\\c "{name}"\nCREATE EXTENSION postgis;' for name in owners if name]
    yield "unset ${!PG*}"
    yield f"cp -r {folder_of(service)}/data $DATA && chmod 700 $DATA"
    yield (
        "postgres -D $DATA -k /tmp -h '*' -F -c full_page_writes=off -c synchronous_commit=off "
        "-c dynamic_shared_memory_type=mmap -c max_connections=300 -c max_wal_size=128MB "
        f"-c timezone=UTC {_IN_BACKGROUND}"
    )
    yield "wait_for pg_isready -h /tmp -U postgres"
    yield f"psql -Xq -v ON_ERROR_STOP=1 -h /tmp -U postgres <<<{_quoted(statements)}"
    yield f'psql -Xq -v me="$(id -un)" -h /tmp -U postgres <<<{_quoted(_FOR_NO_USER)}'


def _mysql(service: Service) -> Iterator[str]:
    databases = dict.fromkeys(a.database for a in service.accounts if a.database)
    statements = ["SET SESSION sql_mode = '';"]  # the project's may change how text is quoted
    statements += [f"CREATE DATABASE IF NOT EXISTS `{name}`;" for name in databases]
    statements += [] if service.needs_no_password else _creating_users(service)
    options = f"--no-defaults {MYSQL_OPTIONS}"
    yield "unset ${!MYSQL_*}"
    if service.kind == "mariadb":
        # Debian's own settings name a socket in a folder that is read-only here.
        yield f"printf '[client]\\nsocket={MYSQL_SOCKET}\\n' >~/.my.cnf"
        options += " --innodb-log-file-size=8M --character-set-server=utf8mb4"
        yield (
            f"mariadb-install-db {options} --auth-root-authentication-method=normal "
            '--skip-test-db --force >"$DATA.log" 2>&1 || { tail -n 20 "$DATA.log"; exit 1; }'
        )
    else:
        options += f" {ONLY_MYSQL} {_EVERY_LOGIN_PLUGIN}"
        yield f"cp -r {folder_of(service)}/data $DATA"
    options += " --skip-grant-tables" * service.needs_no_password
    yield f"mysqld {options} --socket={MYSQL_SOCKET} --pid-file=$DATA.pid {_IN_BACKGROUND}"
    yield f"wait_for mysqladmin --no-defaults -uroot -S {MYSQL_SOCKET} status"
    client = f"mysql --no-defaults -uroot -S {MYSQL_SOCKET}"
    if service.kind == "mariadb":  # MySQL's empty data has them
        yield f"mariadb-tzinfo-to-sql {TIME_ZONES} 2>/dev/null | {client} mysql"
    if settings := [f"SET GLOBAL {name} = '{value}';" for name, value in service.settings or ()]:
        # The project's version may take a value that this one does not.
        yield f"{client} --force <<<{_quoted(settings)} || true"
    yield f"{client} <<<{_quoted(statements)}"
    if service.needs_no_password and service.kind == "mysql":  # it then opens no port itself
        yield f"socat TCP-LISTEN:3306,fork,reuseaddr,nodelay UNIX:{MYSQL_SOCKET} {_IN_BACKGROUND}"
        yield "wait_for port_is_open 3306"


def _creating_users(service: Service) -> Iterator[str]:
    yield "DROP USER IF EXISTS ''@'localhost';"
    for user in dict.fromkeys((*(a.user for a in service.accounts if a.user), "root")):
        for login in (f"'{user}'@'%'", f"'{user}'@'localhost'"):
            yield f"CREATE USER IF NOT EXISTS {login};"
            yield f"GRANT ALL ON *.* TO {login} WITH GRANT OPTION;"
            yield from _setting_passwords(service, user, login)


def _setting_passwords(service: Service, user: str, login: str) -> Iterator[str]:
    """A compose file has the real password, and `.env` its stand-in. MySQL can take two."""
    texts = [p.replace("\\", "\\\\").replace("'", "''") for p in _passwords(service, user)]
    if service.kind == "mysql":
        for text, keeping in zip(texts, ("", "RETAIN CURRENT PASSWORD"), strict=False):
            yield f"ALTER USER {login} IDENTIFIED BY '{text}' {keeping};"
    elif texts:
        ways = (f"mysql_native_password USING PASSWORD('{text}')" for text in texts[:2])
        yield f"ALTER USER {login} IDENTIFIED VIA {' OR '.join(ways)};"


def _passwords(service: Service, *users: str) -> list[str]:
    return list(
        dict.fromkeys(a.password for a in service.accounts if a.user in users and a.password)
    )


def _redis(service: Service) -> Iterator[str]:
    settings = ['save ""', "protected-mode no", f"dir {DATA}"]
    for user in sorted({account.user or "default" for account in service.accounts}):
        passwords = _passwords(service, user, *[""] * (user == "default"))
        passwords = [] if service.needs_no_password else passwords
        hashes = (f"#{hashlib.sha256(each.encode()).hexdigest()}" for each in passwords)
        settings.append(f"user {user} on {' '.join(hashes) or 'nopass'} ~* &* +@all")
    yield f"{service.kind}-server - <<<{_quoted(settings)} {_IN_BACKGROUND}"
    yield "wait_for port_is_open 6379"


def _mongodb(service: Service) -> Iterator[str]:
    accounts = [
        (database, account.user, account.password)
        for account in service.accounts
        for database in ("admin", account.database)
        if account.user and account.password and database
    ]
    replica_set = f"--replSet {service.replica_set} --oplogSize 64" if service.replica_set else ""
    yield "mkdir $DATA"
    yield (
        "mongod --dbpath $DATA --bind_ip_all --wiredTigerCacheSizeGB 0.25 "
        f"--setParameter diagnosticDataCollectionEnabled=false {replica_set} {_IN_BACKGROUND}"
    )
    yield "wait_for port_is_open 27017"
    if accounts or replica_set:
        argument = json.dumps([service.replica_set, accounts])
        yield shlex.join(["python", "-I", "-c", _PREPARE_MONGODB, argument])


def _memcached(_: Service) -> Iterator[str]:
    yield f"memcached {_IN_BACKGROUND}"
    yield "wait_for port_is_open 11211"


def _opensearch(service: Service) -> Iterator[str]:
    """Without plugins, so it speaks plain HTTP and asks for no login."""
    programs = f"{folder_of(service)}/programs"
    yield "unset ${!OPENSEARCH_*} JAVA_TOOL_OPTIONS"
    yield f"mkdir -p $DATA/tmp && cp -r {programs}/libexec/opensearch/config $DATA/config"
    yield "sed -i '/logs\\/\\|HeapDump\\|^-Xm/d' $DATA/config/jvm.options"
    yield f"printf '%s\\n' {shlex.join(_OPENSEARCH_SETTINGS)} >$DATA/config/opensearch.yml"
    yield (
        f"JAVA_HOME={programs}/lib/jvm OPENSEARCH_PATH_CONF=$DATA/config "
        f"OPENSEARCH_TMPDIR=$DATA/tmp OPENSEARCH_JAVA_OPTS='{_OPENSEARCH_JAVA}' "
        f"opensearch -E path.data=$DATA/data -E path.logs=$DATA/logs {_IN_BACKGROUND}"
    )
    yield _OPENSEARCH_IS_READY
    yield "wait_for is_ready"


def _s3(service: Service) -> Iterator[str]:
    yield f"S3_IGNORE_SUBDOMAIN_BUCKETNAME=true moto_server -H 0.0.0.0 -p 9000 {_IN_BACKGROUND}"
    yield "wait_for port_is_open 9000"
    names = (account.database for account in service.accounts)
    if buckets := sorted(set(filter(_BUCKET_NAME.fullmatch, names))):
        yield shlex.join(["python", "-I", "-c", _MAKE_BUCKETS, *buckets])


def _quoted(lines: Sequence[str]) -> str:
    return shlex.quote("\n".join(lines))


_START: dict[str, Callable[[Service], Iterator[str]]] = {
    "postgresql": _postgresql,
    "mysql": _mysql,
    "redis": _redis,
    "mongodb": _mongodb,
    "memcached": _memcached,
    "opensearch": _opensearch,
    "s3": _s3,
}
