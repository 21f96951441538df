"""Projects and errors that the tests of repairs share."""

from orchestrator.environments.repairs.situation import Situation
from orchestrator.environments.services.service import Service

SITUATION = Situation(
    declared={"django-environ": "django-environ>=0.9", "torch": "torch"},
    services=(Service(kind="postgresql"),),
    values={"API_URL": "http://api"},
    withheld=frozenset({"STRIPE_KEY"}),
    secret_files=frozenset({"tests/secrets.yml"}),
    is_ignored={"web/countries.csv", "keys/jwt.pem", "keys/public.pem"}.__contains__,
    is_secret=lambda path: path.endswith(".pem"),
    is_own_module={"shop", "mock"}.__contains__,
    is_left_out_folder={"logs"}.__contains__,
)
NOT_SET = "    os.environ[\"{0}\"]\nE   KeyError: '{0}'"
BROKEN = Situation(
    declared={"sqlalchemy": "", "psycopg2": ""}, migration="alembic upgrade head", mostly_fails=True
)
CUT = "".join(f"E   {name}_token\nE     Field required [type=missing]\n" for name in "abcde")
