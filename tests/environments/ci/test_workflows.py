"""What is taken from a project's CI, and what never is."""

import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from orchestrator.environments.ci.expressions import expand, may_hold
from orchestrator.environments.environment import container_env
from orchestrator.environments.variables import UNKNOWN
from tests.support.trees import plan, project_plan, python_install_spec
from tests.support.workflows import PROJECT, WORKFLOW, job, steps


def test_variables_come_from_every_level_and_from_earlier_steps():
    files = job("""
        env: {A: job, B: job, ROOT: "${{ github.workspace }}/data"}
        steps:
          - run: echo "C=$A-later" >> "$GITHUB_ENV"
          - run: export LOST=1
          - run: |
              export D=exported
              E='a b' uv run pytest
            env: {B: step}
    """)

    assert project_plan(files).needs.env == {
        "A": "job", "B": "step", "C": "job-later", "D": "exported", "E": "a b",
        "ROOT": "/workspace/data",
    }  # fmt: skip


def test_no_secret_and_nothing_that_steers_the_sandbox_is_taken():
    files = job("""
        env:
          TOKEN: ${{ secrets.TOKEN }}
          WITH_DEFAULT: ${{ secrets.KEY || 'for-forks' }}
          PATH: /nowhere
          INITDB: /usr/lib/postgresql/12/bin/initdb
          LD_PRELOAD: evil.so
          PIP_INDEX_URL: https://elsewhere.invalid
          COUNCIL_REPORTS: /dev/null
          PYTEST_PLUGINS: quiet
          UV_NO_SYNC: "0"
          "not a name": x
        steps: [{run: pytest}]
    """)

    needs = project_plan(files).needs

    assert (needs.env, needs.ci.withheld) == ({"WITH_DEFAULT": "for-forks"}, {"TOKEN", "INITDB"})


def test_the_user_overrules_the_ci_which_overrules_a_guess():
    django = {**PROJECT, "manage.py": 'setdefault("DJANGO_SETTINGS_MODULE", "app.dev")'}
    files = job("env: {DJANGO_SETTINGS_MODULE: app.ci, A: ci}\nsteps: [{run: pytest}]", django)
    found = project_plan({**files, ".expert-council.yaml": "env: {A: mine}"})

    env = container_env(found.parts, found.file.env, found.needs.env)

    assert (env["DJANGO_SETTINGS_MODULE"], env["A"]) == ("app.ci", "mine")


def test_variables_that_make_is_given_reach_the_tests():
    files = job("steps: [{run: make test MODE=quick --jobs=2}]")

    assert project_plan(files).needs.env == {"MODE": "quick"}


def test_a_patch_has_no_say_and_the_user_can_turn_it_off():
    files = job("env: {A: base}\nsteps: [{run: pytest}]")
    patch = job("env: {A: patch}\nsteps: [{run: pytest}]")

    assert project_plan(files, patch).needs.env == {"A": "base"}
    assert project_plan({**files, ".expert-council.yaml": "read_ci: false"}).needs.env == {}


@pytest.mark.parametrize(
    ("versions", "more", "chosen"),
    [
        ("[3.12]", {}, "3.12"),
        ("[3.10]", {}, "3.10"),
        ("['3.9', '3.11', '3.13']", {}, None),
        ("['3.14', '3.13', pypy3.10]", {}, "3.13"),
        ("['3.6', '3.13t', '3.15-dev']", {}, None),
        ("['2.7', '3.6']", {}, "3.7"),
        ("[3.x]", {}, None),
        ("[3.12]", {".python-version": "3.13"}, "3.13"),
        ("[3.12]", {".python-version": "3.13", ".expert-council.yaml": "python: 3.10"}, "3.10"),
        ("[3.12]", {".expert-council.yaml": "python: 3.9"}, "3.9"),
        ("[3.9]", {"pyproject.toml": '[project]\nname = "a"\nrequires-python = ">=3.12"'}, "3.12"),
    ],
)
def test_the_version_of_python(versions, more, chosen):
    files = job(f"""
        strategy:
          matrix: {{os: [windows-latest, ubuntu-latest], python: {versions}}}
        steps:
          - uses: actions/setup-python@v5
            with: {{python-version: "${{{{ matrix.python }}}}"}}
          - run: tox
    """)

    assert plan({**files, **more}).recipe.args.get("PYTHON_VERSION") == chosen


@pytest.mark.parametrize(
    ("files", "line", "argument"),
    [
        ({"package.json": "{}", ".nvmrc": "18"}, "node: 22", "=22"),
        (
            {"Cargo.toml": "", "rust-toolchain.toml": '[toolchain]\nchannel="nightly"'},
            "rust: 1.80",
            "=1.80",
        ),
        ({"go.mod": "module a\ngo 1.20"}, "go: 1.22", "=1.22"),
        ({"pom.xml": "<project/>"}, "jvm: 17", "=17"),
        ({"a.csproj": "<Project/>"}, "dotnet: 9", "=9"),
        ({"Gemfile": ""}, "ruby: 3.3", "=3.3"),
        ({"mix.exs": ""}, "elixir: 1.16", "=1.16"),
    ],
)
def test_each_language_has_a_key_for_its_version(files, line, argument):
    assert argument in plan({**files, ".expert-council.yaml": line}).recipe.args.values()


def test_the_linux_job_that_tests_changes_is_chosen():
    def one(name, runner="ubuntu-latest", run="pytest"):
        return f"  {name}: {{runs-on: {runner}, env: {{JOB: {name}}}, steps: [{{run: {run}}}]}}\n"

    jobs = one("win", "windows-latest") + one("e2e") + one("lint", run="ruff .") + one("build")
    files = {
        **PROJECT,
        WORKFLOW: f"on: [pull_request]\njobs:\n{jobs}",
        ".github/workflows/a.yml": f"on: schedule\njobs:\n{one('tests')}",
    }

    assert project_plan(files).needs.env == {"JOB": "build"}


def test_each_project_gets_its_own_job():
    files = {
        "api/requirements.txt": "",
        "web/package.json": "{}",
        WORKFLOW: """
            on: push
            jobs:
              web:
                defaults: {run: {working-directory: ./web}}
                steps:
                  - {uses: actions/setup-node@v4, with: {node-version: 20.x}}
                  - run: npm run test:unit
              api:
                container: python:3.13-slim
                steps: [{run: cd api && ./scripts/test.sh}]
        """,
    }

    found = project_plan(files)

    assert found.versions_from_ci == {"node": "20", "python": "3.13"}
    assert "cd web && npm run test:unit" in [suite.name for suite in found.suites]


def test_a_dockerfile_does_not_overrule_a_ci_that_tests_our_default():
    files = job("container: python:3.11\nsteps: [{run: pytest}]")
    assert not plan({**files, "Dockerfile": "FROM python:3.8"}).recipe.args


def test_packages_and_offline_steps_are_taken_and_no_others():
    script = """\
sudo apt-get update && sudo apt-get -y install libpq-dev \\
   gettext texlive-full redis-server  # why not
curl https://example.invalid/x | sh
cp .env.ci .env; cp ci.py settings.py; cp ci.py tests; cp -r conf/. .
cp ${{ github.workspace }}/conf/settings.py .; cp ci.py "$RUNNER_HOME/x"; ln -sf conf/settings.py .
${NOTHING:-}
mkdir var/log
echo "x = 1" > settings.py
if [ -n "$X" ]; then
  touch sometimes
fi
PGPASSWORD=pw psql -h localhost -c 'CREATE DATABASE "a; b"'
poetry run python manage.py migrate
python manage.py collectstatic -v0; python manage.py collectstatic --no-input
touch /etc/passwd ${{ secrets.X }}"""
    more = dict.fromkeys(("settings.py", "ci.py", "conf/settings.py"), "")

    needs = project_plan(steps(script, "pytest", "touch after", files=PROJECT | more)).needs

    assert needs.packages == ("gettext", "libpq-dev")
    assert [service.kind for service in needs.services] == ["redis"]
    assert needs.steps == (
        '[ -n "$(git ls-files :/.env)" ] || cp .env.ci .env',
        '[ -n "$(git ls-files :/tests/ci.py)" ] || cp ci.py tests',
        "mkdir -p var/log",
        "PGPASSWORD=pw psql -h localhost -c 'CREATE DATABASE \"a; b\"'",
        "python manage.py migrate",
        "python manage.py collectstatic --noinput -v0",
        "python manage.py collectstatic --no-input",
    )


def test_steps_that_make_keys_are_taken_unless_they_would_replace_a_file():
    script = """\
openssl genpkey -algorithm RSA -out oidc.pem
openssl req -x509 -nodes -subj /CN=shop -keyout a.key -out a.crt
ssh-keygen -t ed25519 -N '' -f id_test
openssl genrsa -out settings.py; openssl genrsa -out /etc/a.key; ssh-keygen -f ~/.ssh/id_rsa
ssh-keygen -N '' -f id_kept; openssl req -x509 -newkey rsa:2048 -out b.crt
openssl req -x509 -keyout c.key -out=settings.py; openssl x509 -CAserial settings.py -out d.crt
openssl genrsa 2048; openssl s_client -connect shop.invalid:443 -out log"""

    files = PROJECT | {"settings.py": "", "id_kept.pub": ""}

    needs = project_plan(steps(script, "pytest", files=files)).needs

    assert needs.steps == (
        '[ -n "$(git ls-files :/oidc.pem)" ] || openssl genpkey -algorithm RSA -out oidc.pem',
        '[ -n "$(git ls-files :/a.key :/a.crt)" ] || '
        "openssl req -x509 -nodes -subj /CN=shop -keyout a.key -out a.crt",
        '[ -n "$(git ls-files :/id_test :/id_test.pub)" ] || [ -e id_test ] || '
        "ssh-keygen -t ed25519 -N '' -f id_test",
    )


@pytest.mark.parametrize("folder", ["~", "~/tools", "$TOOLS"])
def test_outside_the_project_only_a_new_database_is_taken(folder):
    script = f"cd {folder}\ncreatedb shop\npsql -qf a.sql\nmkdir logs\npython manage.py migrate"
    assert project_plan(steps(script, "pytest")).needs.steps == ("createdb shop",)


def test_a_local_action_is_followed_even_if_it_uses_itself():
    files = job("steps: [{uses: ./.github/setup, with: {v: '3.13'}}]")
    files[".github/setup/action.yml"] = """
        runs:
          steps:
            - {uses: actions/setup-python@v5, with: {python-version: "${{ inputs.v }}"}}
            - {run: pytest, shell: bash}
            - {uses: ./.github/setup, with: {v: "3.13"}}
    """

    assert project_plan(files).versions_from_ci == {"python": "3.13"}


def test_gitlab():
    files = {**PROJECT, ".gitlab-ci.yml": """
        variables: {POSTGRES_DB: shop, POSTGRES_USER: clerk}
        .python: &python
          image: python:3.12
          before_script: [apt-get install -y gettext]
        .database:
          services: [{name: "postgres:15", alias: db}]
          variables: {DATABASE_URL: "postgres://$POSTGRES_USER@db/$POSTGRES_DB"}
        unit:
          <<: *python
          extends: .database
          script: [pytest]
    """}  # fmt: skip

    found = project_plan(files)

    (service,) = found.needs.services
    assert (service.version, service.hosts) == ("15", ("db", "postgres"))
    assert found.needs.env["DATABASE_URL"] == "postgres://clerk@db/shop"
    assert (found.needs.packages, found.versions_from_ci) == (("gettext",), {"python": "3.12"})


def test_a_workflow_as_windows_saves_it_reads_the_same():
    files = steps("mkdir logs", "A=1 pytest")
    saved = {**files, WORKFLOW: b"\xef\xbb\xbf" + files[WORKFLOW].replace("\n", "\r\n").encode()}

    assert project_plan(saved).needs == project_plan(files).needs
    assert project_plan(saved).needs.steps


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("matrix.db == 'Postgres'", True),
        ("${{ matrix.db != 'postgres' || matrix.absent }}", False),
        ("runner.os == 'Windows'", False),
        ("!startsWith(matrix['db'], 'my') && (matrix.on == true)", True),
        ('contains(fromJSON(\'["a", "b"]\'), matrix.db)', False),
        ("steps.cache.outputs.hit != 'true'", True),
        ("steps.cache.outputs.hit && failure()", False),
        ("(((", True),
    ],
)
def test_conditions(condition, holds):
    contexts = {"matrix": {"db": "postgres", "on": "true"}, "runner": {"os": "Linux"}}

    assert may_hold(condition, contexts) is holds
    assert expand("a${{ vars.X }}", contexts) == f"a{UNKNOWN}"


_WORDS = """on jobs steps run uses with env services image ports strategy matrix include exclude if
container script extends variables environment volumes build env_file command networks inputs
pytest postgres:x redis ${{matrix.a}} ${{fromJSON('[1')}} ./a $A ' \\ export cd echo>>$GITHUB_ENV"""
_WORD = st.sampled_from([*_WORDS.split(), ""])
_DOCUMENT = st.recursive(
    _WORD, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORD, inner, max_size=5)
)


@seed(16)
@settings(max_examples=150, deadline=None, database=None)
@given(st.dictionaries(_WORD, _DOCUMENT, max_size=8))
def test_no_document_makes_planning_fail(section):
    files = {
        **PROJECT,
        WORKFLOW: json.dumps({"jobs": {"a": {"steps": [section, {"run": "pytest"}], **section}}}),
        ".gitlab-ci.yml": json.dumps({"a": {"script": "pytest", **section}, **section}),
        "compose.yml": json.dumps({"services": {"a": {"image": "redis", **section}, **section}}),
    }

    assert project_plan(files).suites


@pytest.mark.parametrize("command", ["`which django-admin` test tests", "./do everything"])
def test_a_job_is_found_by_its_command_or_else_by_its_name(command):
    files = job(f"""
        steps:
          - {{uses: actions/setup-python@v5, with: {{python-version: "3.11"}}}}
          - uses: supercharge/redis-github-action@1
          - run: "{command}"
    """)

    assert [service.kind for service in project_plan(files).needs.services] == ["redis"]


def test_the_address_of_dockers_host_means_the_sandbox_itself():
    step = "{run: pytest, env: {DB: 'redis://172.17.0.1:6379', OTHER: 172.17.0.12}}"
    files = {"test_a.py": "", ".github/workflows/a.yml": f"jobs: {{test: {{steps: [{step}]}}}}"}
    assert project_plan(files).needs.env == {"DB": "redis://localhost:6379", "OTHER": "172.17.0.12"}


@pytest.mark.parametrize(
    ("install", "pins"),
    [
        ("pip install -r requirements.txt", []),
        ("pipenv install --dev", ["pytest==5.4.1"]),
        ("pip install -r requirements.txt\npipenv sync", ["pytest==5.4.1"]),
    ],
)
def test_pipenvs_lockfile_counts_unless_the_job_installs_without_it(install, pins):
    lock = '{"develop": {"pytest": {"version": "==5.4.1"}}}'
    files = steps(install, "pytest", files=PROJECT | {"Pipfile": "", "Pipfile.lock": lock})

    patched = plan(files, {"Pipfile.lock": lock.replace("5.4.1", "8.0.0")})

    assert python_install_spec(files)["pins"] == pins
    assert bool(patched.install_gaps) == (not pins)
    assert patched.manager == ("pipenv" if pins else "pip")


@pytest.mark.parametrize(
    ("listed", "patch"),
    [(None, {"requirements.txt": ""}), ("", {"requirements.txt": None}), ("", {"uv.lock": ""})],
)
def test_no_patch_decides_whether_pipenvs_lockfile_counts(listed, patch):
    lock = '{"default": {"six": {"version": "==1.11.0"}}}'
    project = PROJECT | {"Pipfile": "", "Pipfile.lock": lock, "requirements.txt": listed}
    files = steps("pip install -r requirements.txt", "pytest", files=project)

    assert python_install_spec(files, patch)["pins"] == python_install_spec(files)["pins"]


def test_another_test_jobs_variables_are_kept_for_tests_that_miss_them():
    workflow = """
    on: push
    jobs:
      test: {env: {LEVEL: "1"}, steps: [{run: pytest tests/unit}]}
      e2e: {env: {LEVEL: "2", API_KEY: shh, SKIP_SLOW: "1"}, steps: [{run: pytest tests/e2e}]}
      production: {env: {API_URL: "https://shop.invalid"}, steps: [{run: pytest tests/smoke}]}
      smoke: {name: Test production, env: {HOST: live}, steps: [{run: pytest tests/smoke}]}
      refresh: {env: {UPDATE_SNAPSHOTS: "1"}, steps: [{run: pytest tests/pages}]}
      images: {env: {TAG: latest}, steps: [{run: ./build.sh}]}
    """

    needs = project_plan({**PROJECT, ".github/workflows/ci.yml": workflow}).needs

    assert (needs.env, needs.spare_values) == ({"LEVEL": "1"}, {"API_KEY": "shh"})
