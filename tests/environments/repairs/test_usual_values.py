"""What is made up for a variable that no file of the project sets."""

import pytest

from orchestrator.environments.repairs.usual_values import guessed_value, usual_value


@pytest.mark.parametrize(
    ("name", "packages", "value"),
    [
        ("DATABASE_URL", ["django", "psycopg2-binary"], "postgres://test:test@localhost:5432/app"),
        (
            "TEST_DATABASE_URL",
            ["sqlalchemy", "asyncpg"],
            "postgresql+asyncpg://test:test@localhost:5432/test",
        ),
        ("DATABASE_URL", ["django"], None),
        ("DATABASE_URL", ["django", "mysqlclient"], "mysql://test:test@localhost:3306/app"),
        ("CELERY_BROKER_URL", ["celery", "redis"], "redis://localhost:6379/0"),
        ("DB_PORT", ["mysqlclient"], "3306"),
        ("DB_PORT", [], None),
        ("REDIS_CACHE_HOST", [], "localhost"),
        ("REDIS_URL", [], "redis://localhost:6379/0"),
        ("ALGORITHM", [], "HS256"),
        ("SMTP_HOST", [], "localhost"),
        ("PAGE_SIZE", [], None),
        ("DEBUG", [], "1"),
    ],
)
def test_a_value_is_made_up_only_where_the_name_gives_its_form(name, packages, value):
    assert usual_value(name, packages) == value


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PAGE_SIZE", "1"),
        ("USE_S3", "0"),
        ("HOUSE_COUNT", "1"),
        ("LOGIN_URL", "http://localhost"),
        ("MEDIA_ROOT", "/tmp"),
        ("SSL_CERT_DIR", "/tmp"),
        ("UPDATE_SNAPSHOTS", None),
        ("DATABASE_URL", None),
        ("DJANGO_SETTINGS_MODULE", None),
    ],
)
def test_a_guessed_value_turns_no_feature_on_and_names_no_database_or_module(name, value):
    assert guessed_value(name) == value
