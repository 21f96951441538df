"""Errors as real programs print them, and what is done about each."""

# ruff: noqa: E501

from dataclasses import replace

import pytest

from orchestrator.environments.repairs.diagnosis import (
    causes_of_test_error,
)
from orchestrator.environments.repairs.settings_files import read_settings
from orchestrator.environments.repairs.situation import Situation
from orchestrator.environments.services.service import Account, Service
from orchestrator.toolchains.folders import TreeFolder
from tests.support.situations import BROKEN, CUT, NOT_SET, SITUATION
from tests.support.trees import MemoryTree

NO_PORTAL = "AttributeError: module 'anyio' has no attribute 'start_blocking_portal'"


@pytest.mark.parametrize(
    ("error", "repairs"),
    [
        ("ModuleNotFoundError: No module named 'freezegun'", ["Python package freezegun"]),
        ("E   1 validation error for Settings\nE   api_url\nE     field required (type=value_error.missing)", ["variable API_URL"]),
        ("You must either define the environment variable API_URL or call", ["variable API_URL"]),
        ("You should set up one of:\n- API_URL to use a server\n- DEBUG", ["variable API_URL"]),
        ("assert API_URL == 'x'", []),
        ("E   AttributeError: 'OldTests' object has no attribute 'runTest'", ["Python package pytest<8.2"]),
        ("AttributeError: 'Package' object has no attribute 'obj'", ["Python package pytest<8"]),
        ("test_a.py:1: in <module>\nE   AppRegistryNotReady: no", ["Python package pytest-django"]),
        ("site-packages/amqp/transport.py:184: in _connect\nE   kombu.exceptions.OperationalError: [Errno 111] Connection refused", ["variable CELERY_BROKER_URL"]),
        ('File "t.py", line 3\n    set(API_URL)\nTypeError: no', []),
        (f"/deps/site-packages/starlette/testclient.py:4: {NO_PORTAL}", ["Python constraint anyio<4"]),
        (f"shop/client.py:4: {NO_PORTAL}", []),
        ("/site-packages/pkg_resources/__init__.py:9: in <module>\nE   UserWarning: pkg_resources is deprecated as an API.", ["Python constraint setuptools<67.5"]),
        ("/site-packages/old.py:9: UserWarning: pkg_resources is deprecated as an API.", []),
        ("RuntimeError: Unable to locate libsodium", ["system package libsodium23"]),
        ("No module named 'environ'", ["Python package django-environ>=0.9"]),
        ("No module named 'pkg_resources.x'", ["Python package setuptools<81"]),
        ("PluginValidationError: {'path'} can not be found in the hookspec", ["Python package pytest<9"]),
        ("Failed: Marks cannot be applied to fixtures.", ["Python package pytest<9"]),
        ("E       fixture 'mocker' not found", ["Python package pytest-mock"]),
        ("ImportError: no pq wrapper available.\nNo module named 'psycopg_c'", ["system package libpq5"]),
        ("ImportError: libGL.so.1: cannot open shared object file", ["system package libgl1"]),
        ("OSError: libgobject-2.0-0: cannot open shared object", ["system package libpangoft2-1.0-0"]),
        ("libglib-2.0.so.0: cannot open shared object file", ["system package libglib2.0-0"]),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'dot'", ["system package graphviz"]),
        ("error: failed to run custom build command for `openssl-sys`\nCould not find openssl via pkg-config\nCould not find directory of OpenSSL installation", ["system package libssl-dev"]),
        ("TesseractNotFoundError: tesseract is not installed or it's not in your PATH.", ["system package tesseract-ocr"]),
        ("RuntimeError: 'ffmpeg' not found in PATH", ["system package ffmpeg"]),
        ("No working git-annex installation of version >= 8", ["system package git-annex"]),
        ("Unable to get page count. Is poppler installed and in PATH?", ["system package poppler-utils"]),
        ('OSError: No wkhtmltopdf executable found: "b"', ["system package wkhtmltopdf"]),
        ("/bin/sh: 1: jq: not found", ["system package jq"]),
        ("Error: spawn ffprobe ENOENT", ["system package ffmpeg"]),
        ("ExecutableMissingException: Could not found /usr/lib/postgresql/15/bin/pg_ctl. Is", ["system package postgresql"]),
        ("No such file or directory: '/usr/bin/initdb'", ["system package postgresql"]),
        ("No such file or directory: 'redis-server'", ["service redis"]),
        ("redis.exceptions.ConnectionError: Error 111 connecting to localhost:6379. Connection refused.", ["service redis"]),
        ("Error -3 connecting to cache:6380. Temporary failure\nredis", ["service redis with cache, 6380"]),
        ("redis.exceptions.AuthenticationError: Authentication required.", ["service redis with no password"]),
        ("OSError: [Errno 30] Read-only file system: '/var/tmp/cache'", ["writable folder /var/tmp/cache"]),
        ("Error: EROFS: read-only file system, open '/data/shop.db'", ["writable folder /data"]),
        ("No such file or directory: '/var/log/shop/app.log'", ["writable folder /var/log/shop"]),
        ('Could not connect to the endpoint URL: "http://files:9010/photos"', ["service s3 with files, 9010"]),
        ("docker.errors.DockerException: The sandbox has no server for the image pgvector/pgvector:pg16", ["service postgresql with vector"]),
        ("E       fixture 'event_loop' not found", ["Python package pytest-asyncio<1"]),
        ("Skipped: Redis is not running", ["service redis"]),
        ("connect ECONNREFUSED 127.0.0.1:27017", ["service mongodb"]),
        ("pymysql.err.OperationalError: (2003, \"Can't connect to MySQL server on 'localhost'", ["service mysql"]),
        ('psycopg2.OperationalError: could not translate host name "db" to address', ["service postgresql with db"]),
        ('port 5432 failed: FATAL:  role "shop" does not exist', ["service postgresql with shop"]),
        ('asyncpg.exceptions.InvalidCatalogNameError: database "t" does not exist', ["service postgresql with t"]),
        ('extension "vector" is not available', ["service postgresql with vector"]),
        ("No such file or directory: '/workspace/logs/app.log'", ["folder logs"]),
        ("RuntimeError: Frontend directory '/workspace/logs' does not exist", ["folder logs"]),
        ("ValueError: Missing staticfiles manifest entry for 'a.css'", ["step python manage.py collectstatic --noinput"]),
        (NOT_SET.format("API_URL"), ["variable API_URL"]),
        ("ImproperlyConfigured: Set the STRIPE_KEY environment variable", ["variable STRIPE_KEY"]),
        ("2 validation errors for Settings\nsecret_key\n  Field required\napi_url\n  Field required", ["variable SECRET_KEY", "variable API_URL"]),
        ("FileNotFoundError: Config file '/workspace/src/app/../.env' not found.", ["empty file src/.env"]),
        ("No such file or directory: '.env'", ["empty file .env"]),
        ("No such file or directory: '.env.example'", []),
        ("KeyError: \"Config 'SECRET_KEY' is missing, and has no default.\"", ["variable SECRET_KEY"]),
    ],
)  # fmt: skip
def test_what_is_repaired(error, repairs):
    assert [str(cause.repair) for cause in causes_of_test_error(error, SITUATION)] == repairs


@pytest.mark.parametrize(
    ("error", "cause", "remedy"),
    [
        ("No module named 'discount'", "module discount", 'python_packages: ["discount"]'),
        ("No module named 'urlparse'", "Python 2", "under `image`"),
        ("No module named 'urlparse'\nDuring handling of the above\nNo module named 'sox'", "module sox", '["sox"]'),
        ("No module named 'torch'", "module torch", 'python_packages: ["torch"]'),
        (NOT_SET.format("API_TITLE"), "variable API_TITLE", 'env: {"API_TITLE": '),
        ("libodd.so.3: cannot open shared object", "library libodd", "under `packages`"),
        ("sh: 1: browser-e2e: not found", "program browser-e2e", "under `test`"),
        ("WebDriverException: Message: 'geckodriver' executable needs to be in PATH.", "a browser", "count neither way"),
        ('EndpointConnectionError: Could not connect to the endpoint URL: "http://localhost:1234/a"', "Amazon", "`env`"),
        ('File "/lib/python3.11/smtplib.py", line 3\ngaierror: Name or service not known', "a mail server", "`env`"),
        ("ERROR: /workspace/tox.ini:24: duplicate name 'deps'", "cannot read tox.ini:24: duplicate name 'deps'", "Correct that line"),
        ("E   pika.exceptions.AMQPConnectionError", "RabbitMQ", "`env`"),
        ("docker.errors.DockerException: Error while", "containers", "under `services`"),
        ("[Errno -3] Temporary failure in name resolution", "internet", "neither way"),
        ("elastic_transport.ConnectionError: failure in name resolution", "Elasticsearch", "`env`"),
        ("HTTPConnectionPool(host='localhost', port=8080): [Errno 111] Connection refused", "localhost:8080", "under `prepare`"),
        ("HTTPConnectionPool(host='localhost', port=80): [Errno 111] Connection refused", "localhost:80.", "under `prepare`"),
        ("E   ValueError: Unable to find liboprf", "system library liboprf", "under `packages`"),
        ("No such file or directory: '/workspace/web/countries.csv'", "git ignores it", 'carry: ["/web/countries.csv"]'),
        ("No such file or directory: 'keys/jwt.pem'", "git ignores it", 'prepare: ["mkdir -p keys && openssl genrsa -out keys/jwt.pem 2048"]'),
        ("No such file or directory: 'keys/public.pem'", "git ignores it", "no sandbox gets yours. Under `prepare`"),
        ("sqlite3.OperationalError: unable to open database file", "SQLite", "`writable`"),
        ("Problem installing fixture '/workspace/tests/secrets.yml': not enough values", "gets its values", '["tests/secrets.yml"]'),
        ("docker.errors.DockerException: The sandbox has no server for the image rabbitmq:3", "container of rabbitmq:3", "`env`"),
        ("raise child_exception_type(errno_num)\nE   FileNotFoundError: No such file or directory: 'd4tools'", "program d4tools", "`setup`"),
        ("HTTPConnectionPool(host='search', port=9200): NameResolutionError", "Elasticsearch", "`env`"),
        ("No module named 'local_settings'", "own local_settings.py", "`carry`"),
        ("E   assert 'stand-in-2-xx' == 'fake'", "made-up", "secret_exemptions"),
        ("Read-only file system: '/etc/shop.ini'", "write to /etc/shop.ini", "Under `env`"),
        ("No such file or directory: '/workspace/tests/secrets.yml'", "looks secret", '["tests/secrets.yml"]'),
    ],
)  # fmt: skip
def test_what_is_only_named(error, cause, remedy):
    (found,) = causes_of_test_error(error, SITUATION)

    assert found.repair is None
    assert cause in found.text and remedy in found.remedy


@pytest.mark.parametrize(
    "error",
    [
        "assert 1 == 2",
        'Could not connect to the endpoint URL: "https://s3.example.invalid/photos"',
        "Access denied for user 'guest'@'localhost' (using password: NO)",
        "FileNotFoundError: the report is gone",
        "ModuleNotFoundError: No module named 'shop.gone'",
        "No such file or directory: '/etc/.env'",
        "No module named 'shop.discount'",
        "No module named 'mock'",
        "    prices[code]\nKeyError: 'EUR'",
        "No such file or directory: '/workspace/reports/x.csv'",
        "No such file or directory: '/workspace/../logs/x.log'",
        "redis: Error 111 connecting to localhost:1234. Connection refused.",
        "psycopg: port 5432 failed: Connection refused",
    ],
)
def test_what_is_the_projects_own(error):
    assert causes_of_test_error(error, SITUATION) == []


def test_static_files_are_collected_by_the_projects_own_manage_py():
    error = "Missing staticfiles manifest entry"
    (cause,) = causes_of_test_error(error, Situation(manage_script="src/manage.py"))
    assert cause.repair.name == "python src/manage.py collectstatic --noinput"


NO_TABLE = 'psycopg2.errors.UndefinedTable: relation "users" does not exist'


@pytest.mark.parametrize(
    ("error", "repairs"),
    [
        (NO_TABLE, ["step alembic upgrade head"]),
        ("ArgumentError: Expected string or URL object, got None", ["variable DATABASE_URL"]),
        ("1 validation error for Settings\ndb_port\n  Not valid [type=int_parsing, input_value='', input_type=str]", ["variable DB_PORT"]),
        ('File "/workspace/s.py", line 3, in <module>\n    P = int(os.getenv("DB_PORT"))\nTypeError: not \'NoneType\'', ["variable DB_PORT"]),
        (">   hosts = os.environ.get('ALLOWED_HOSTS').split()\nE   AttributeError: 'NoneType' object", ["variable ALLOWED_HOSTS"]),
        (">   assert os.getenv('APP_HOST') == 'a'\nE   AssertionError: assert None == 'a'", []),
        ("Value 'API_KEY' is required to be set as the environment variable 'DJANGO_API_KEY'", ["variable DJANGO_API_KEY"]),
        (NOT_SET.format("STRIPE_PUBLIC_KEY"), ["variable STRIPE_PUBLIC_KEY"]),
        ("OperationalError: (1045, \"Access denied for user 'root'@'localhost' (using password: YES)\")", ["service mysql with no password"]),
        ("ImportError: cannot import name 'UTC' from 'datetime'", ["Python version 3.11"]),
        ("django.core.exceptions.AppRegistryNotReady: Apps aren't loaded yet.", ["Python package pytest-django"]),
        ("ImportError: cannot import name 'Literal' from 'typing'", ["Python version 3.8"]),
        ("    if (n := 1):\n          ^\nSyntaxError: invalid syntax", ["Python version 3.8"]),
        (CUT, [f"variable {name}_TOKEN" for name in "ABCDE"]),
        (f"5 validation errors for User\n{CUT}", []),
        (f"5 validation errors for Envelope\n{CUT}", []),
        ("1 validation error for CIEnvironment\npage_size\n  Field required", ["variable PAGE_SIZE"]),
        ("site-packages/asyncpg/connect_utils.py:9\nE   socket.gaierror: [Errno -3] Temporary failure in name resolution", ["service postgresql"]),
    ],
)  # fmt: skip
def test_more_is_repaired_where_most_tests_fail(error, repairs):
    causes = causes_of_test_error(error, BROKEN)
    assert [str(cause.repair) for cause in causes if cause.repair] == repairs


def test_a_table_that_few_tests_miss_is_named_and_not_made():
    (cause,) = causes_of_test_error(NO_TABLE, Situation(migration="alembic upgrade head"))
    assert (cause.repair, cause.is_environment) == (None, False)
    assert 'prepare: ["alembic upgrade head"]' in cause.remedy


def test_the_package_that_asks_for_the_internet_is_named():
    files = ("manage.py", "/lib/python3.11/site-packages/login/keys.py")
    files += ("/lib/python3.11/site-packages/requests/api.py", "/lib/python3.11/socket.py")
    error = "".join(f"{file}:7: in get\n" for file in files) + "Name or service not known"
    assert " at login/keys.py:7," in causes_of_test_error(error, BROKEN)[0].text


def test_no_folder_of_a_custom_image_is_hidden_by_a_repair():
    error = "Read-only file system: '/app/out.txt'"
    (cause,) = causes_of_test_error(error, Situation(has_custom_image=True))
    assert cause.repair is None and cause.remedy.endswith('writable: ["/app"]')


def test_a_file_that_most_tests_miss_is_named():
    (cause,) = causes_of_test_error("No such file or directory: '/workspace/data/a.sql'", BROKEN)
    assert (cause.text, cause.repair) == ("The file data/a.sql is not in the project.", None)


def test_a_missing_bucket_is_taken_from_the_settings():
    settings = 'S3_BUCKET_NAME = os.getenv("S3_BUCKET_NAME", "private-files")\nREGION = "eu-west-1"'
    read = read_settings(TreeFolder(MemoryTree({"shop/settings.py": settings})))
    error = "botocore.errorfactory.NoSuchBucket: An error occurred (NoSuchBucket)"

    (cause,) = causes_of_test_error(error, Situation(services=(Service(kind="s3"),), settings=read))

    assert [account.database for account in cause.repair.service.accounts] == ["private-files"]
    assert causes_of_test_error(error, Situation(settings=read)) == []  # a mock of its own


@pytest.mark.parametrize(
    ("setting", "repairs"),
    [
        ('URL = "sqlite:////var/tmp/shop.sqlite"', ["writable folder /var/tmp"]),
        ("DATABASES = {'default': {'NAME': '/data/db.sqlite3'}}", ["writable folder /data"]),
        ('URL = "sqlite:///var/shop.db"', ["None"]),
        ('URL = "sqlite:////etc/shop.db"', ["None"]),
    ],
)
def test_the_folder_of_sqlites_file_is_taken_from_the_settings(setting, repairs):
    read = read_settings(TreeFolder(MemoryTree({"shop/config.py": setting})))
    error = "sqlite3.OperationalError: unable to open database file"
    causes = causes_of_test_error(error, Situation(settings=read))
    assert [str(cause.repair) for cause in causes] == repairs


def test_a_login_for_mysql_is_taken_from_the_settings_before_any_is_let_in():
    code = {"shop/config.py": 'db_uri: str = "mysql+aiomysql://clerk:sesame@localhost/shop"'}
    code["settings.py"] = 'URL = f"mysql://clerk:{PASSWORD}@localhost/shop"'
    situation = replace(BROKEN, settings=read_settings(TreeFolder(MemoryTree(code))))
    error = "Access denied for user 'clerk'@'localhost' (using password: YES)"

    (first,) = causes_of_test_error(error, situation)
    (second,) = causes_of_test_error(error, replace(situation, services=(first.repair.service,)))

    assert first.repair.service.accounts == (Account("clerk", "sesame", "shop"),)
    assert "sesame" not in f"{first.repair} {first.remedy}"
    assert second.repair.service.needs_no_password


def test_a_variable_that_the_tests_were_given_is_not_asked_for_again():
    situation = replace(SITUATION, given=frozenset({"API_TITLE"}), mostly_fails=True)

    (found,) = causes_of_test_error(NOT_SET.format("API_TITLE"), situation)

    assert found.repair is None
    assert "API_TITLE" in found.text and "removes" in found.remedy
    assert "env:" not in found.remedy


def test_a_missing_key_of_the_settings_is_no_variable_that_a_test_removed():
    error = "    return self.wsgi_app(environ)\n    config['API_TITLE']\nKeyError: 'API_TITLE'"

    assert causes_of_test_error(error, replace(SITUATION, given=frozenset({"API_TITLE"}))) == []


@pytest.mark.parametrize(
    ("address", "said", "is_named"),
    [
        ("http://notes:3000", "Failed to reach http://notes:3000", True),
        ("http://notes", "Could not connect to the wiki at http://notes/status", True),
        ("http://wiki:3000", "Failed to reach http://notes:3000", False),
        ("http://notes:3000", "Unknown address http://notes:3000", False),
        ("http://notes", "Failed to reach http://notes.example", False),
        ("http://localhost:3000", "Failed to reach http://localhost:3000", False),
    ],
)
def test_a_container_is_named_where_the_project_says_that_it_cannot_reach_it(
    address, said, is_named
):
    situation = replace(BROKEN, inferred={"NOTES_URL": address})

    causes = causes_of_test_error(f"E   ValidationError: ['{said}']", situation)

    expected = [("They need the server notes, which no sandbox runs.", True)] * is_named
    assert [(cause.text, cause.is_out_of_reach) for cause in causes] == expected


def test_an_extension_without_a_package_is_named_and_nothing_is_added():
    error = 'django.db.utils.NotSupportedError: extension "timescaledb" is not available'

    (cause,) = causes_of_test_error(error, BROKEN)

    assert cause.text == "No package of PostgreSQL's extension timescaledb is known."
    assert (cause.repair, cause.is_out_of_reach) == (None, True)


@pytest.mark.parametrize(
    ("host", "inferred", "text", "repair"),
    [
        ("files", {"STORAGE": "Key=a;Blob=http://files:80/a;"}, "the server files", "files"),
        ("files", {"STORAGE": "https://me:pw@files/"}, "the server files", "files"),
        ("files", {"STORAGE_HOST": "files:80"}, "the server files", "files"),
        ("files", {"FOLDER": "files", "STORAGE": "http://files.example"}, "the server files", None),
        ("files.example", {"STORAGE": "http://files.example"}, "the internet", None),
    ],
)
def test_a_host_without_a_dot_is_a_container_whose_address_may_be_left_out(
    host, inferred, text, repair
):
    error = f"NameResolutionError: Failed to resolve '{host}' ([Errno -3] Temporary failure in name resolution)"

    (cause,) = causes_of_test_error(error, replace(BROKEN, inferred=inferred))

    assert text in cause.text
    assert (cause.repair and cause.repair.name) == repair
