"""Which services a project gets, from its files alone."""

import pytest

from orchestrator.domain.errors import ConfigError
from orchestrator.environments.repairs.diagnosis import causes_of_test_error
from orchestrator.environments.repairs.situation import Situation
from orchestrator.environments.services.containers import service_of_container
from orchestrator.environments.services.service import Account, merged
from tests.support.trees import project_plan
from tests.support.workflows import job

PROJECT = {"requirements.txt": "", "test_a.py": ""}
COMPOSE = """
x-database: &database
  image: pgvector/pgvector:pg16
services:
  db:
    <<: *database
    privileged: true
    container_name: shop-db
    ports: ["127.0.0.1:${PORT:-5433}:5432", "80:80"]
    environment: [POSTGRES_USER=clerk, "POSTGRES_PASSWORD=${PASSWORD?}", POSTGRES_DB=shop]
    volumes: [./init:/docker-entrypoint-initdb.d, "/etc:/docker-entrypoint-initdb.d/etc"]
  cache: {image: "valkey/valkey:8", command: valkey-server --requirepass sesame}
  search: {image: "elasticsearch:8"}
  admin: {image: mongo-express}
  optional: {image: mysql, profiles: [other]}
  web:
    build: .
    environment:
      DATABASE_URL: postgresql+psycopg://app:pw@db/app_test
      CACHE_HOST: cache
      DEBUG: "1"
"""


def needs(files, **options):
    return project_plan({**PROJECT, **files}, **options).needs


def test_tests_that_need_icu_get_a_postgresql_that_has_it():
    running = service_of_container("postgres:12")
    error = "django.db.utils.NotSupportedError: ICU is not supported in this build"

    (cause,) = causes_of_test_error(error, Situation(services=(running,)))
    (repaired,) = merged([running, cause.repair.service])

    assert cause.remedy.endswith('[{"name": "postgresql", "version": "17"}]')
    assert repaired.difference == "The project uses PostgreSQL 12; the sandbox has 17."


def test_a_compose_file():
    files = {
        "compose.yaml": COMPOSE,
        "init/1.sql": "",
        "compose.prod.yaml": "services: {m: {image: mysql}}",
    }

    found = needs(files, dotenv={".env": "PASSWORD=stand-in"})

    database, cache = found.services
    assert (database.kind, database.offered_version) == ("postgresql", "16")
    assert (database.hosts, database.ports) == (("db", "shop-db"), (5433,))
    assert database.accounts == (
        Account("clerk", "stand-in", "shop"),
        Account("app", "pw", "app_test"),
    )
    assert (database.extensions, database.init_scripts) == (("vector",), ("init/1.sql",))
    assert (cache.kind, cache.accounts) == ("valkey", (Account(password="sesame"),))
    assert found.env.keys() == {"DATABASE_URL", "CACHE_HOST"}
    assert found.risks == (
        "The project uses Valkey 8; the sandbox has 9.0.",
        "The sandbox cannot run these services of the project: elasticsearch.",
    )


def test_the_workflow_decides_the_version_and_the_compose_file_adds_its_names():
    workflow = """
        on: push
        jobs:
          test:
            strategy: {matrix: {pg: [14, 17]}}
            services:
              postgres: {image: "postgres:${{ matrix.pg }}-alpine", ports: [5432/tcp]}
            steps:
              - uses: supercharge/mongodb-github-action@1
                with: {mongodb-version: "6.0", mongodb-replica-set: rs}
              - run: docker run -d --name mysql -p 3307:3306 -e MYSQL_DATABASE=t mariadb:11
              - run: pytest
                env: {DB_PORT: "${{ job.services.postgres.ports[5432] }}"}
    """

    found = needs({"compose.yaml": COMPOSE, ".github/workflows/a.yml": workflow})

    database, mongo, maria, _ = found.services
    assert (database.version, database.hosts) == ("14", ("postgres", "db", "shop-db"))
    assert (mongo.version, mongo.replica_set) == ("6.0", "rs")
    assert (maria.kind, maria.ports, maria.accounts) == (
        "mariadb",
        (3307,),
        (Account(database="t"),),
    )
    assert found.env == {"DB_PORT": "5432"}


@pytest.mark.parametrize(
    ("image", "offered", "differs"),
    [
        ("postgres", "17", False),
        ("docker.io/library/postgres:13.4-bullseye@sha256:0", "13", False),
        ("postgres:9.6", "12", True),
        ("postgis/postgis:16-3.4", "16", False),
        ("ankane/pgvector:v0.5.1", "17", False),
        ("pgvector/pgvector:pg13", "14", True),
        ("mysql:5.7", "8.4", True),
        ("mysql:8.0.36", "8.0", False),
        ("redis:7-alpine", "7.4", False),
        ("bitnami/redis:6.0", "6.2", True),
        ("mongo:4.4", "4.2", True),
    ],
)
def test_the_nearest_version(image, offered, differs):
    service = service_of_container(image)

    assert (service.offered_version, bool(service.difference)) == (offered, differs)


@pytest.mark.parametrize(
    ("text", "services"),
    [
        ("postgres", [("postgresql", "16")]),
        ("[postgresql:15, redis]", [("postgresql", "15"), ("redis", "")]),
        ("mongo@7, memcached", [("mongodb", "7"), ("memcached", "")]),
        ("{mysql: 8.0, redis: }", [("mysql", "8.0"), ("redis", "")]),
        ("[{name: postgresql, version: 17, ports: 5555}]", [("postgresql", "17")]),
        ("none", []),
        ("[]", []),
    ],
)
def test_the_users_list_replaces_what_was_found(text, services):
    found = needs({"compose.yaml": COMPOSE, ".expert-council.yaml": f"services: {text}"})

    assert [(service.kind, service.version) for service in found.services] == services


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("[kafka]", "choose from postgresql, mysql"),
        ("[{name: redis, extensions: vector}]", "for PostgreSQL"),
        ("""[{name: mysql, user: "a'; DROP"}]""", "with letters, digits"),
        ("[{name: redis, ports: [80]}]", "1024"),
        ("[{name: redis, volumes: [/etc]}]", "volumes"),
    ],
)
def test_a_wrong_entry_is_refused_with_its_remedy(text, remedy):
    with pytest.raises(ConfigError, match=remedy):
        needs({".expert-council.yaml": f"services: {text}"})


def test_a_password_in_a_template_does_not_lock_an_open_redis():
    found = needs(
        {".expert-council.yaml": "services: redis"}, dotenv={".env": "REDIS_PASSWORD=null"}
    )

    assert found.services[0].accounts == ()


@pytest.mark.parametrize(
    ("makefile", "kinds"),
    [
        ("COMPOSE = docker compose -f ./stack/compose.yml", ["redis"]),
        ("all:\n\tdocker compose -f $(CURDIR)/stack/compose.yml run web pytest", ["redis"]),
        ("ship:\n\tdocker compose -f stack/compose.yml up", []),
        ("# To test, see stack/compose.yml", []),
    ],
)
def test_a_compose_file_elsewhere_counts_if_a_task_names_it(makefile, kinds):
    files = {
        "test_a.py": "",
        "stack/compose.yml": "services: {cache: {image: redis}}",
        "Makefile": makefile,
    }
    assert [service.kind for service in project_plan(files).needs.services] == kinds


def test_localstack_is_served_at_its_own_port_whatever_its_version():
    files = {"test_a.py": "", "compose.yml": "services: {aws: {image: 'localstack/localstack:3'}}"}
    needs = project_plan(files).needs
    assert [(s.kind, s.version, s.hosts, s.ports) for s in needs.services] == [
        ("s3", "", ("aws",), (4566,))
    ]
    assert needs.risks == ("S3 is imitated by Moto, which checks no key and no signature.",)


def test_minio_brings_neither_its_page_nor_other_variables_of_amazons():
    compose = """
    services:
      files: {image: minio/minio, ports: ["9100:9000", "8000:9001"]}
      web: {build: ., environment: {AWS_PROFILE: dev, STORAGE: "http://files:9000"}}
    """
    needs = project_plan({"test_a.py": "", "compose.yml": compose}).needs
    assert (needs.services[0].ports, needs.env) == ((9100,), {"STORAGE": "http://files:9000"})


@pytest.mark.parametrize(
    "settings",
    [
        {"pytest.ini": "[pytest]\nenv =\n  A=1\n  D:FILES__BUCKET_NAME=photos"},
        {"pyproject.toml": "[tool.pytest.ini_options]\nenv = ['BUCKET=photos']"},
        {"pyproject.toml": "[tool.pytest_env]\nBUCKET = 'photos'"},
        {"tox.ini": "[testenv]\nsetenv = BUCKET=photos\ncommands = pytest"},
    ],
)
def test_a_service_has_what_the_test_runners_own_variables_name(settings):
    (service,) = needs(
        {**settings, "compose.yaml": "services: {s3: {image: minio/minio}}"}
    ).services
    assert Account(database="photos") in service.accounts


@pytest.mark.parametrize(
    ("files", "user"),
    [
        ({"docker/db.env.sample": "POSTGRES_USER=clerk"}, "clerk"),
        ({"docker/db.example.env": "POSTGRES_USER=clerk"}, "clerk"),
        ({"docker/db.env.sample": "POSTGRES_USER=clerk", "docker/db.env": "A=1"}, "postgres"),
    ],
)
def test_an_example_stands_in_for_a_containers_absent_file_of_variables(files, user):
    compose = "services: {db: {image: postgres, env_file: docker/db.env}}"
    (service,) = project_plan({"test_a.py": "", "compose.yaml": compose, **files}).needs.services
    assert service.accounts[0].user == user


@pytest.mark.parametrize(
    ("line", "scripts"),
    [
        ("COPY a.sql /docker-entrypoint-initdb.d/", ["a.sql"]),
        ("ADD --chown=postgres ./*.sql /docker-entrypoint-initdb.d\r", ["a.sql", "b.sql"]),
        ("COPY b.sql /docker-entrypoint-initdb.d/10-tables.sql", ["b.sql"]),
        ("COPY --from=build a.sql /docker-entrypoint-initdb.d/", []),
        ("COPY a.sql /backups/", []),
        ("COPY . /docker-entrypoint-initdb.d/", ["a.sql", "b.sql"]),
        ("COPY a.sql /docker-entrypoint-initdb.d/a.sql.template", []),
        (
            "COPY a.sql /docker-entrypoint-initdb.d/2.sql\n"
            "COPY b.sql /docker-entrypoint-initdb.d/1.sql",
            ["b.sql", "a.sql"],
        ),
    ],
)
def test_scripts_that_a_databases_dockerfile_copies_are_run(line, scripts):
    files = {
        "compose.yml": "services: {db: {build: ./db}}",
        "db/Dockerfile": f"FROM postgres:16\n{line}\n",
        **dict.fromkeys(("db/a.sql", "db/b.sql", "db/old/drop.sql"), ""),
    }

    (service,) = project_plan(PROJECT | files).needs.services

    assert service.init_scripts == tuple(f"db/{name}" for name in scripts)


BUILT_DATABASE = {
    "compose.yml": "services: {db: {build: ./db, environment: [POSTGRES_USER=clerk]}}",
    "db/Dockerfile": "FROM postgres:17\nENV POSTGRES_USER=other \\\n  POSTGRES_DB=notes\n"
    "COPY *.sql /docker-entrypoint-initdb.d/\n",
    "db/a.sql": "",
}


def test_a_databases_dockerfile_names_what_the_compose_file_does_not():
    (service,) = project_plan(PROJECT | BUILT_DATABASE).needs.services

    assert (service.accounts[0].user, service.accounts[0].database) == ("clerk", "notes")


def test_every_script_of_a_database_is_run_however_many_there_are():
    scripts = {f"db/{number:02}.sql": "" for number in range(40)}

    (service,) = project_plan(PROJECT | BUILT_DATABASE | scripts).needs.services

    assert service.init_scripts == (*scripts, "db/a.sql")


@pytest.mark.parametrize(
    ("container", "by_bytes"),
    [
        ("image: postgres:16", False),
        ("image: postgres:16-alpine", True),
        ("image: postgres:16-alpine, environment: [LANG=en_US.utf8]", True),
        ("image: postgres, environment: {POSTGRES_INITDB_ARGS: -E utf8 --locale C}", True),
        ("image: postgres, environment: [LANG=C.UTF-8]", True),
        ("image: postgres, environment: [LANG=C, POSTGRES_INITDB_ARGS=--lc-collate=en_US]", False),
        (
            "image: postgres, environment: [POSTGRES_INITDB_ARGS=--locale=C --locale-provider=icu]",
            False,
        ),
    ],
)
@pytest.mark.parametrize("own_file", ["", "services: [{name: postgresql, version: 16}]"])
def test_postgresql_sorts_text_as_its_image_does(container, by_bytes, own_file):
    files = {"compose.yml": f"services: {{db: {{{container}}}}}", ".expert-council.yaml": own_file}

    assert [service.sorts_by_bytes for service in needs(files).services] == [by_bytes]


def test_the_users_image_decides_how_text_is_sorted():
    files = {
        "compose.yml": "services: {db: {image: 'postgres:16-alpine'}}",
        ".expert-council.yaml": "services: ['postgres:16-bookworm']",
    }

    assert [service.sorts_by_bytes for service in needs(files).services] == [False]


def test_the_workflows_image_decides_how_text_is_sorted():
    files = job("services: {db: {image: 'postgres:16'}}\nsteps: [{run: pytest}]")
    files["compose.yml"] = "services: {db: {image: 'postgres:16-alpine'}}"

    assert [service.sorts_by_bytes for service in needs(files).services] == [False]


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        ('mysqld --sql_mode="" --user=root', (("sql_mode", ""),)),
        ("--sql-mode ANSI,STRICT_ALL_TABLES", (("sql_mode", "ANSI,STRICT_ALL_TABLES"),)),
        ("--default-time-zone='+02:00'", (("time_zone", "+02:00"),)),
        ("--sql-mode --user=root", ()),
        ("--sql-mode=ANSI';DROP", ()),
        ("--sql-mode=ANSI, STRICT_ALL_TABLES", ()),
    ],
)
def test_only_plain_values_of_a_few_of_mysqls_options_are_taken(command, settings):
    assert service_of_container("mysql:8", command=command).settings == settings
