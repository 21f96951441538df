"""Values for variables that tests miss and that no file of the project sets. Pure.

No sandbox with tests has a network, so a made-up key or address reaches nothing outside it.
"""

import re
from collections.abc import Collection, Sequence

from orchestrator.environments.services.service import Service
from orchestrator.environments.variables import NEVER_GUESSED
from orchestrator.workspace.withholding.stand_ins import ANY_SECRET_KEY

_SERVER = r"(\w+_)?(DB|DATABASE|POSTGRES|POSTGRESQL|MYSQL|REDIS|MONGO|MONGODB)(_\w+)?"
SQL_ADDRESS = re.compile(r"(\w+_)?(DB|DATABASE|POSTGRES)(_TEST)?_(URL|URI|DSN)(_TEST)?")
_SQL_PORT = re.compile(r"(\w+_)?(DB|DATABASE)_PORT")
_CELERY_ADDRESS = re.compile(r"(CELERY_)?(BROKER_URL|RESULT_BACKEND)")
_MYSQL_DRIVERS = {"mysqlclient", "pymysql", "aiomysql"}
_BY_NAME = {
    r"(\w+_)?(SECRET|SECRET_KEY|SECRET_KEY_BASE|API_KEY|TOKEN|PASSWORD|PASS|SALT)": ANY_SECRET_KEY,
    r"(\w+_)?REDIS(_\w+)?_(URL|URI|DSN)": "redis://localhost:6379/0",
    r"(\w+_)?MONGO(DB)?_(URL|URI|DSN)": "mongodb://localhost:27017/test",
    rf"{_SERVER}_(HOST|HOSTNAME|SERVER)": "localhost",
    rf"{_SERVER}_(USER|USERNAME)": "test",
    r"(\w+_)?((DB|DATABASE)_NAME|(POSTGRES|MYSQL)_(DB|DATABASE))": "test",
    r"(\w+_)?POSTGRES(QL)?_PORT": "5432",
    r"(\w+_)?MYSQL_PORT": "3306",
    r"(\w+_)?REDIS(_\w+)?_PORT": "6379",
    r"(JWT_)?ALGORITHM": "HS256",
    r"\w*TOKEN_EXPIRE\w*_(MINUTES|HOURS|DAYS)": "30",
    r"(DJANGO_)?ALLOWED_HOSTS": "*",
    r"AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY)": "testing",
    r"AWS_(DEFAULT_)?REGION": "us-east-1",
    r"(E?MAIL|SMTP)_PORT": "25",
    r"(DJANGO_|FLASK_)?DEBUG": "1",
    r"\w*SENTRY\w*_DSN": "http://key@localhost/1",
    r"\w+_(KEY|KEY_ID|CLIENT_ID|APP_ID|SID)": ANY_SECRET_KEY,
    r"\w+_(HOST|HOSTNAME|DOMAIN)": "localhost",
    r"\w*(BASE|API|SITE|APP|FRONTEND|BACKEND|WEBHOOK)_URL": "http://localhost",
    r"\w+_(EMAIL|EMAIL_ADDRESS)|E?MAIL_FROM": "test@example.com",
    r"\w+_(USER|USERNAME|BUCKET|BUCKET_NAME)": "test",
}
_GUESSED_BY_NAME = {
    r"(\w+_)?(URL|URI|ENDPOINT|ORIGINS?)": "http://localhost",
    r"\w+_(DIR|ROOT|FOLDER|DIRECTORY)": "/tmp",
    r"(\w+_)?REGION(_NAME)?": "us-east-1",
    r"(\w+_)?(ENV|ENVIRONMENT|NAME)": "test",
    r"\w*LOG\w*_LEVEL": "INFO",
    r"(?!USE_)(\w+_)?(TIME_?ZONE|TZ)": "UTC",
    r"(\w+_)?((EN|DIS)ABLED?|USE|IS|NO|FEATURE|SECURE|SSL|TLS|FORCE|REQUIRE|MOCK|DRY)(_\w+)?": "0",
}
_READS_AS_ANY_TYPE = "1"
"""It is a valid text, number, switch, list and JSON."""


def guessed_value(name: str) -> str | None:
    """For a variable that has no usual value."""
    if SQL_ADDRESS.fullmatch(name) or NEVER_GUESSED.search(name):
        return None
    found = (value for form, value in _GUESSED_BY_NAME.items() if re.fullmatch(form, name))
    return next(found, _READS_AS_ANY_TYPE)


def usual_value(name: str, packages: Collection[str]) -> str | None:
    """Only where the name leaves no doubt of the form.

    `packages` are the names of the Python packages that the project declares.
    """
    has_mysql = not _MYSQL_DRIVERS.isdisjoint(packages)
    if SQL_ADDRESS.fullmatch(name):
        database = "test" if "TEST" in name else "app"
        if scheme := _postgresql_scheme(packages):
            return f"{scheme}://test:test@localhost:5432/{database}"
        scheme = "mysql" if "django" in packages else "mysql+pymysql" * ("pymysql" in packages)
        return f"{scheme}://test:test@localhost:3306/{database}" if has_mysql and scheme else None
    if _CELERY_ADDRESS.fullmatch(name):
        return "redis://localhost:6379/0" if "redis" in packages else None
    if _SQL_PORT.fullmatch(name):
        return "5432" if _postgresql_scheme(packages) else "3306" if has_mysql else None
    return next((value for form, value in _BY_NAME.items() if re.fullmatch(form, name)), None)


def with_own_database(value: str, services: Sequence[Service]) -> str:
    """In place of the made-up one, since the project's scripts have filled its own."""
    accounts = (a for each in services if each.kind == "postgresql" for a in each.accounts)
    own = next((each for each in accounts if each.user and each.database), None)
    made_up = "//test:test@localhost:5432/app"
    return (
        value.replace(made_up, f"//{own.user}:test@localhost:5432/{own.database}") if own else value
    )


def _postgresql_scheme(packages: Collection[str]) -> str | None:
    """SQLAlchemy takes the driver from the address, and by default psycopg2."""
    names = {name.removesuffix("-binary") for name in packages}
    driver = next((each for each in ("asyncpg", "psycopg2", "psycopg") if each in names), None)
    if driver is None:
        return None
    has_sqlalchemy = any("sqlalchemy" in name or name == "sqlmodel" for name in names)
    return f"postgresql+{driver}" if has_sqlalchemy else "postgres"
