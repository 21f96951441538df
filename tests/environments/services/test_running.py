"""The real servers, inside a sandbox."""

import json

import pytest

from tests.support.gates import open_gate
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.docker, pytest.mark.slow]

COMPOSE = """
services:
  db:
    image: pgvector/pgvector:pg14
    ports: ["5544:5432"]
    env_file: .env
    volumes: [./schema.sql:/docker-entrypoint-initdb.d/schema.sql]
"""
SHOP = """\
import subprocess

def ask(sql, host="db", port="5432"):
    command = ["psql", "-Atq", "-h", host, "-p", port, "-U", "clerk", "-d", "shop", "-c", sql]
    return subprocess.check_output(command, text=True).strip()

def add(name):
    ask(f"INSERT INTO items VALUES ('{name}', '[3,4]')")
"""
TESTS = """\
import os, uuid
from shop import add, ask

def test_only_this_container_has_written():
    if not os.path.exists("/tmp/wrote"):
        assert ask("SELECT count(*) FROM items") == "0"

def test_add():
    open("/tmp/wrote", "w").close()
    add(name := uuid.uuid4().hex)
    length = f"SELECT vector_norm(place) FROM items WHERE name = '{name}'"
    assert ask(length, "localhost", "5544") == "5"

def test_offline():
    assert "eth0" not in os.listdir("/sys/class/net")
"""


async def test_an_application_with_postgresql_is_judged(tmp_path):
    files = {
        "compose.yaml": COMPOSE,
        ".env": "POSTGRES_USER=clerk\nPOSTGRES_PASSWORD=hunter2\nPOSTGRES_DB=shop\n",
        "schema.sql": "CREATE EXTENSION vector; CREATE TABLE items (name text, place vector(2));",
        "shop.py": SHOP,
        "test_shop.py": TESTS,
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()
        bug = await judge.judge({"shop.py": SHOP.replace("[3,4]", "[3,5]")})
        advice = (await judge.environment()).advice

    assert (check.ok, check.problems, check.parts[0].passed) == (True, (), 3)
    assert [(s.name, s.version, s.hosts) for s in check.services] == [
        ("postgresql", "14", ("localhost", "db"))
    ]
    assert (bug.verdict, bug.broken) == ("failed", ("test_shop.py::test_add",))
    assert "PostgreSQL 14 is running" in advice


SORTS = """\
import subprocess

def test_sorting():
    sql = "SELECT min(x), upper(chr(233)) = chr(201) FROM unnest(ARRAY['a', 'B']) x"
    login = ["psql", "-Atq", "-h", "db", "-U", "postgres", "-c"]
    subprocess.check_call([*login, "CREATE DATABASE made TEMPLATE template0"])
    for database in ("postgres", "shop", "made"):
        said = subprocess.check_output([*login, sql, database], stderr=subprocess.STDOUT)
        assert said.decode() == "%s|t\\n"
"""


@pytest.mark.parametrize(("tag", "first"), [("14", "a"), ("14-alpine", "B"), ("17-alpine", "B")])
async def test_postgresql_sorts_text_as_the_projects_image_does(tmp_path, tag, first):
    compose = f"services: {{db: {{image: 'postgres:{tag}', environment: [POSTGRES_DB=shop]}}}}"
    files = {"compose.yaml": compose, "test_sorting.py": SORTS % first}

    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.problems, check.parts[0].passed) == ((), 1)


MAKES_PRICES = """set -eu
PGPASSWORD=$POSTGRES_PASSWORD psql -U $POSTGRES_USER $POSTGRES_DB -c 'CREATE TABLE prices (a int)'
"""


async def test_a_patch_that_changes_the_scripts_of_a_database_is_tested_with_them(tmp_path):
    files = {
        "compose.yaml": COMPOSE.replace("./schema.sql", "./db").replace("/schema.sql", ""),
        ".env": "POSTGRES_USER=clerk\nPOSTGRES_DB=shop\n",
        "db/1.sql": "CREATE EXTENSION vector; CREATE TABLE items (name text, place vector(2));",
        "shop.py": SHOP,
        "test_shop.py": TESTS,
    }
    uses_prices = SHOP + '    ask("SELECT * FROM prices")\n'
    right = {"shop.py": uses_prices, "db/2.sh": MAKES_PRICES}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        added = await judge.judge(right)
        misspelt = await judge.judge(right | {"db/2.sh": MAKES_PRICES.replace("prices", "prizes")})
        renamed = await judge.judge({"db/1.sql": None, "db/first.sql": files["db/1.sql"]})
        unneeded = await judge.judge({"compose.override.yaml": "services: {a: {image: redis}}"})

    assert (added.verdict, renamed.verdict) == ("needs-review", "needs-review")
    assert unneeded.verdict == "no-regression"
    assert "It changes how PostgreSQL is set up" in added.reason
    assert (misspelt.verdict, misspelt.broken) == ("failed", ("test_shop.py::test_add",))


MYSQL = """mysql -h store -P 3399 --protocol=tcp -uclerk "-pit's\\\\x" shop -Ne 'SELECT 6 * 7'"""
STRANGERS = (
    """for user in $(seq 42); do mysql -u$user -psesame 2>&1; done | grep -c 'Access denied'"""
)
DOTENV = "DB_USER=clerk\nDB_PASSWORD=hunter2\n"
AS_IN_DOTENV = """. ./.env; mysql -u$DB_USER -p$DB_PASSWORD -Ne 'SELECT 42'"""
CACHE = "-cli -h cache -a sesame --no-auth-warning incrby a 42"
MEMCACHED = r"""exec 3<>/dev/tcp/localhost/11211
printf 'set a 0 0 2\r\n42\r\nget a\r\nquit\r\n' >&3; cat <&3"""
MONGO = """/services/mongodb/programs/bin/python -c "import pymongo
client = pymongo.MongoClient('mongodb://root:pw@documents/?replicaSet=rs0')
with client.start_session() as session, session.start_transaction():
    print(client.a.b.insert_one({'_id': 42}, session=session).inserted_id)" """


@pytest.mark.parametrize(
    ("store", "cache", "third", "commands"),
    [
        ("mysql:8.4", "redis:7", "mongo:8", [MYSQL, STRANGERS, f"redis{CACHE}", MONGO]),
        ("mariadb", "valkey/valkey", "memcached", [MYSQL, f"valkey{CACHE}", MEMCACHED]),
    ],
    ids=["mysql, redis and mongodb", "mariadb, valkey and memcached"],
)
async def test_each_other_server_answers_under_its_name(tmp_path, store, cache, third, commands):
    compose = rf"""
    services:
      store:
        image: {store}
        ports: ["3399:3306"]
        environment: {{MYSQL_USER: clerk, MYSQL_PASSWORD: it's\x, MYSQL_DATABASE: shop}}
      cache: {{image: "{cache}", command: [server, --requirepass, sesame]}}
      documents:
        image: {third}
        command: --replSet rs0
        environment: {{MONGO_INITDB_ROOT_USERNAME: root, MONGO_INITDB_ROOT_PASSWORD: pw}}
    """
    async with open_gate(
        make_repository(tmp_path / "p", {"compose.yaml": compose, ".env": DOTENV})
    ) as judge:
        environment = await judge.environment()
        assert environment.service_errors == ()
        async with (
            judge.store.leased(judge.snapshot.tree, "gate") as worktree,
            environment.open(worktree) as prepared,
        ):
            results = [
                await prepared.sandbox.run(command, 120) for command in (*commands, AS_IN_DOTENV)
            ]

    for result in results:
        assert "42" in result.output.split(), result.output


@pytest.mark.parametrize("store", ["mysql", "mariadb"])
async def test_mysql_lets_in_a_login_that_no_file_names(tmp_path, store):
    login = "mysql --protocol=tcp -uclerk -psesame -e 'CREATE DATABASE shop'"
    files = {".expert-council.yaml": f"services: [{store}]\ntest: {login}"}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.ok, check.failing) == (True, ())
    assert check.repairs == ("service mysql with no password",)


async def test_redis_gets_the_projects_password_once_the_tests_give_it(tmp_path):
    test = (
        "import os, redis\n\ndef test_it():\n"
        "    assert redis.Redis(password=os.environ['REDIS_PASSWORD']).ping()\n"
    )
    files = {".expert-council.yaml": "services: [redis]\nenv: {REDIS_PASSWORD: sesame}"}
    files |= {"requirements.txt": "redis<6", "test_it.py": test}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.ok, check.failing) == (True, ())
    assert check.repairs == ("service redis with a password",)


@pytest.mark.parametrize("store", ["mysql", "mariadb"])
async def test_mysql_has_time_zones_and_the_settings_of_its_container(tmp_path, store):
    options = "--collation-server=latin1_bin --character-set-server=latin1 --sql-mode=NO_SUCH_MODE"
    compose = {"image": store, "command": options, "environment": ["MYSQL_DATABASE=shop"]}
    sql = "SELECT @@collation_database, HOUR(CONVERT_TZ('2020-01-01', 'UTC', 'Asia/Tokyo'))"
    files = {
        "compose.yaml": json.dumps({"services": {"db": compose}}),
        ".expert-council.yaml": json.dumps(
            {"test": f'mysql --protocol=tcp -uroot shop -Ne "{sql}" | grep -P "latin1_bin\\t9"'}
        ),
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.ok, check.failing) == (True, ())


S3 = """/services/s3/programs/bin/python -c "import boto3
files = boto3.client('s3', endpoint_url='$S3_URL', aws_access_key_id='a', aws_secret_access_key='b')
assert [each['Name'] for each in files.list_buckets()['Buckets']] == ['photos', 'reports']" """


async def test_s3_has_the_projects_buckets_and_takes_any_key(tmp_path):
    compose = """
    services:
      files: {image: bitnami/minio, environment: {MINIO_DEFAULT_BUCKETS: "photos:public"}}
      web: {build: ., environment: {AWS_BUCKET_NAME: reports, S3_URL: "http://files:9000"}}
    """
    files = {"compose.yaml": compose, ".expert-council.yaml": json.dumps({"test": S3})}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.ok, check.failing) == (True, ())
    assert any("imitated by Moto" in risk for risk in check.risks)


async def test_a_service_that_cannot_be_installed_is_a_gap_in_the_verdict(tmp_path):
    files = {
        ".expert-council.yaml": "services: [redis:6.2]",
        "calc.py": "ANSWER = 41\n",
        "test_calc.py": "import calc\ndef test_it():\n    assert calc.ANSWER == 42\n",
    }
    no_channel = {"sandbox": {"mirrors": {"conda_forge": "file:///nowhere"}}}
    async with open_gate(make_repository(tmp_path / "p", files), no_channel) as judge:
        check = await judge.preflight()
        fix = await judge.judge({"calc.py": "ANSWER = 42\n"})

    assert not check.ok and "sandbox.mirrors" in check.problems[0].remedy
    assert fix.verdict == "needs-review" and "Redis 6.2 could not be installed" in fix.reason


async def test_the_oldest_mongodb_gets_its_user(tmp_path):
    files = {
        ".expert-council.yaml": "services: [{name: mongodb, version: 4.2, user: a, password: b}]",
        "test_it.py": "import socket\n\ndef test_it():\n"
        "    socket.create_connection(('localhost', 27017))\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.ok, check.failing) == (True, ())


async def test_a_client_that_names_no_user_gets_into_ours_and_into_a_server_of_its_own(tmp_path):
    own = "initdb /tmp/own && pg_ctl -D /tmp/own -l /tmp/log -w -o '-h \"\" -k /tmp/own' start"
    test = f"psql -c 'SELECT 1' && {own} && createdb -h /tmp/own shop"
    settings = {"services": [{"name": "postgresql", "user": "clerk"}], "test": test}
    root = make_repository(tmp_path / "p", {".expert-council.yaml": json.dumps(settings)})
    async with open_gate(root) as judge:
        check = await judge.preflight()

    assert (check.ok, check.failing, check.repairs) == (True, (), ())


SEARCH = """\
from opensearchpy import OpenSearch

def test_finds_a_word():
    client = OpenSearch("http://search:9200")
    client.index(index="notes", body={"text": "hello world"}, refresh=True)
    found = client.search(index="notes", body={"query": {"match": {"text": "hello"}}})
    assert found["hits"]["total"]["value"] == 1
"""


async def test_opensearch_is_added_for_tests_that_miss_it(tmp_path):
    files = {"requirements.txt": "opensearch-py\n", "test_search.py": SEARCH}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.ok, check.failing) == (True, ())
    assert check.repairs == ("service opensearch with search",)
