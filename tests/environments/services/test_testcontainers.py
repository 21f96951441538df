"""Testcontainers for Python gets processes in place of containers."""

import pytest

from tests.support.gates import open_gate
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.docker, pytest.mark.slow]

TESTS = """\
import os
import pytest, sqlalchemy
from testcontainers.core.container import DockerContainer
from testcontainers.postgres import PostgresContainer
from testcontainers.redis import RedisContainer
from shop import INSERT

def postgres():
    container = PostgresContainer("postgres:17-alpine", dbname="shop")
    return container.with_volume_mapping(os.path.abspath("db"), "/docker-entrypoint-initdb.d")

def ask(server, sql):
    with sqlalchemy.create_engine(server.get_connection_url()).begin() as connection:
        return connection.execute(sqlalchemy.text(sql)).scalar()

def test_each_database_has_data_of_its_own():
    with postgres() as first, postgres() as second:
        assert ask(first, INSERT) == 7
        assert [ask(each, "SELECT count(*) FROM items") for each in (first, second)] == [1, 0]
        address = first.get_connection_url()
    with pytest.raises(sqlalchemy.exc.OperationalError):
        sqlalchemy.create_engine(address).connect()

def test_each_cache_too():
    with RedisContainer("redis:7", password="word") as first, RedisContainer() as second:
        first.get_client().set("a", "1")
        assert [each.get_client().get("a") for each in (first, second)] == [b"1", None]

def test_no_other_server_is_given_in_its_place():
    with pytest.raises(RuntimeError, match="Port 6379 is taken"):
        RedisContainer().with_bind_ports(6379, 6379).start()
    with pytest.raises(Exception, match="no server for the image"):
        DockerContainer("redis/redisinsight").start()

def test_search():
    DockerContainer("elasticsearch:8").start()
"""
SHOP = 'INSERT = "INSERT INTO items VALUES (7) RETURNING price"\n'


@pytest.mark.parametrize("release", ["3.7.1", "4.4.0", "4.15.0"])
async def test_each_container_of_postgresql_or_redis_is_a_server_of_its_own(tmp_path, release):
    files = {
        "requirements.txt": f"testcontainers=={release}\nsqlalchemy\npsycopg2-binary\nredis\n",
        "db/schema.sql": "CREATE TABLE items (price integer);",
        "pytest.ini": "[pytest]\npython_files = test_*.py container.py",  # also Testcontainers' own
        "shop.py": SHOP,
        "test_shop.py": TESTS,
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()
        bug = await judge.judge({"shop.py": SHOP.replace("7", "8")})

    assert check.failing == ("test_shop.py::test_search",)
    assert (check.ok, sorted(check.repairs)) == (True, ["service postgresql", "service redis"])
    assert 'python_skip_tests: ["test_shop.py::test_search"]' in check.problems[1].remedy
    assert bug.broken == ("test_shop.py::test_each_database_has_data_of_its_own",)
    assert any("Testcontainers gets the sandbox" in risk for risk in check.risks)
