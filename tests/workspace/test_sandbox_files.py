"""Which files outside the snapshot a sandbox gets, and what is taken out of them."""

import base64
import json
import string

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from orchestrator.environments.plans.project_file import carry_patterns
from orchestrator.environments.variables import read_dotenv
from orchestrator.workspace.withholding.sandbox_files import sandbox_files
from orchestrator.workspace.withholding.stand_ins import StandIns
from sandbox_tools.secret_files import DEFAULT_PATTERNS, SecretFiles
from tests.support.projects import make_repository, write_files
from tests.support.workspaces import open_store


def files_of(root, *, secrets=None, outside=()):
    store = open_store(root, root.parent / "data", secrets)
    return sandbox_files(store, store.snapshot(), outside)


def test_only_committed_test_data_enters_and_as_it_was_committed(tmp_path):
    committed = {
        ".gitignore": "ignored.pem\n",
        ".cursorignore": "marked.pem\n",
        **dict.fromkeys(("tests/a.pem", "src/test/id_rsa", "pkg/testdata/b.key"), "-----BEGIN KEY"),
        **dict.fromkeys(
            ("c.pem", "infra/test/d.pem", "tests/marked.pem", "tests/mine.key"),
            "-----BEGIN private",
        ),
        **dict.fromkeys(
            ("tests/credentials.json", "spec/master.key", "deploy/.env", ".env.production"), "A=1"
        ),
    }
    root = make_repository(tmp_path / "p", committed)
    write_files(
        root,
        dict.fromkeys(("tests/new.pem", "tests/ignored.pem", "tests/a.pem", ".env"), "A=private"),
    )

    found = files_of(root, secrets=SecretFiles((*DEFAULT_PATTERNS, "mine.*")))

    assert found.contents == dict.fromkeys(
        ("tests/a.pem", "src/test/id_rsa", "pkg/testdata/b.key"), b"-----BEGIN KEY"
    )


def test_outside_the_tests_only_public_certificates_enter(tmp_path):
    def block(kind, body="TUlJ+/8=\n"):
        return f"-----BEGIN {kind}-----\n{body}-----END {kind}-----\n"

    bundle = block("CERTIFICATE", "TUlJ\n" * 30_000) * 2
    committed = {
        "shop/cacert.pem": f"# the password is s3cret\n{bundle}".replace("\n", "\r\n"),
        "shop/public.key": block("PUBLIC KEY"),
        "shop/both.pem": block("CERTIFICATE") + block("PRIVATE KEY"),
        "shop/unended.pem": block("CERTIFICATE") + "-----BEGIN PRIVATE KEY-----\nTUlJ\n",
        "shop/binary.p12": "\0private",
        "deploy/ca.pem": block("CERTIFICATE"),
    }
    root = make_repository(tmp_path / "p", committed)
    write_files(root, {"shop/untracked.pem": block("CERTIFICATE")})

    assert files_of(root).contents == {
        "shop/cacert.pem": bundle.encode(),
        "shop/public.key": block("PUBLIC KEY").encode(),
    }


def test_settings_files_enter_without_their_secrets(tmp_path):
    committed = {
        ".env": "\ufeffTITLE=Corner shop\r\n# OLD_KEY=s3cret\r\nAPI_KEY=s3cret\r\n",
        ".env.example": "TITLE=example",
        ".npmrc": "legacy-peer-deps=true\n//r.invalid/:_authToken=s3cret\n; s3cret\n",
        ".gitignore": "/api/.env\n",
        "api/.env.example": "SECRET_KEY=\nSENTRY_DSN=https://key@your.host/1\nOTHER=\n",
        "api/.env.test.example": "MODE=test",
        "web/dotenv-sample": 'A="1 # 2" # or 3\nB= # none\nC=a#b',
    }
    root = make_repository(tmp_path / "p", committed)
    write_files(root, {"api/.env": "SECRET_KEY=s3cret"})

    found = files_of(root)

    assert {path: content.decode() for path, content in found.contents.items()} == {
        ".env": "TITLE=Corner shop\nAPI_KEY=stand-in-1-x\n",
        ".npmrc": "legacy-peer-deps=true\n//r.invalid/:_authToken=stand-in-1-x\n",
        "api/.env": f"SECRET_KEY={'stand-in-':x<50}\nOTHER=\n",
        "api/.env.test": "MODE=test",
        "web/.env": 'A="1 # 2"\nB=\nC=a#b',
    }


def test_credentials_among_test_data_enter_with_stand_ins(tmp_path):
    client = {"uris": ["https://id.example.com/a"], "id": "hunter", "pin": 4711, "on": True}
    text = json.dumps({"web": client, "ghp_4fT9xQ2LmZ7": "https://push.test/my-topic"})
    paths = ("tests/client_secrets.JSON", "client_secrets.json", "tests/prod/credentials.json")

    found = files_of(make_repository(tmp_path / "p", dict.fromkeys(paths, text)))

    assert {path: json.loads(content) for path, content in found.contents.items()} == {
        "tests/client_secrets.JSON": {
            "web": client | {"id": "stand-in-1-x", "pin": 1},
            "stand-in-2-xxxx": "https://stand-in-3-x.invalid",
        }
    }


@pytest.mark.parametrize(
    "secrets",
    [{"tokens": {"hunter": "a"}}, {"AB-hunter": 1}, ["https://storage.googleapis.com/hunter"]],
)
def test_no_key_or_address_of_a_json_file_keeps_a_secret(secrets):
    assert "hunter" not in StandIns().in_json(json.dumps(secrets))


@pytest.mark.parametrize("name", ["template.env", "dist.env"])
def test_an_example_stands_in_under_its_other_names(tmp_path, name):
    found = files_of(make_repository(tmp_path / "p", {name: "API_KEY=s3cret"}))

    assert found.contents == dict.fromkeys((name, ".env"), b"API_KEY=stand-in-1-x\n")
    assert found.templates == {".env": name}


def test_a_link_that_leaves_the_project_is_followed_only_where_allowed(tmp_path):
    write_files(tmp_path / "shared", {"a.csv": "1", ".env": "KEY=private", "deep/b.csv": "2"})
    root = make_repository(tmp_path / "p", {"a.py": ""})
    (root / "data").symlink_to("../shared")
    (root / "inner").symlink_to("a.py")
    (tmp_path / "shared/further").symlink_to(root / "a.py")

    refused, allowed = files_of(root), files_of(root, outside=[tmp_path / "shared"])

    assert (refused.contents, [link.path for link in refused.dangling]) == ({}, ["data"])
    assert allowed.contents == {"data/a.csv": b"1", "data/deep/b.csv": b"2"}
    assert (allowed.links, allowed.dangling) == (("data",), ())


def test_worktreeinclude_brings_ignored_files_but_no_secret(tmp_path):
    include = "# for worktrees\r\nlocal.toml\r\n.env\r\nnode_modules/\r\n"
    root = make_repository(
        tmp_path / "p", {".gitignore": "*\n!.*\n.env", ".worktreeinclude": include}
    )
    write_files(root, dict.fromkeys(("local.toml", ".env", "other", "node_modules/a.js"), "x"))

    snapshot = open_store(root, tmp_path / "data").snapshot(carry=carry_patterns(root))

    assert snapshot.ignored == ("local.toml",)


@pytest.mark.parametrize(
    "line",
    [
        "DEBUG=true",
        "ACCESS_TOKEN_EXPIRE_MINUTES=30",
        "JWT_ALGORITHM=HS256",
        "TOKEN_URL=https://auth.example.com/v2/token",
        'ORIGINS=["http://localhost:3000", "http://localhost"]',
        "export ADMIN='admin@example.com'",
        "DATABASE_URL=postgres://shop:${PASSWORD}@db:5432/shop_test?sslmode=disable",
        "DATABASE_URL=postgres://${DB_USER}:${DB_PASSWORD}@${DB_HOST}:${DB_PORT}/${DB_NAME}",
    ],
)
def test_a_plain_setting_is_kept_as_written(line):
    assert StandIns().in_dotenv(line) == f"{line}\n"


def test_stand_ins_agree_with_each_other_and_keep_their_form():
    fernet = base64.urlsafe_b64encode(bytes(range(32))).decode()
    text = f"DB_PASS=hunter2\nURL=mysql://a:hunter2@db/x\nFERNET_KEY={fernet}\nSALT={'ab' * 16}"

    values = read_dotenv(StandIns().in_dotenv(text))

    assert values["URL"] == f"mysql://a:{values['DB_PASS']}@db/x" and "hunter2" not in values["URL"]
    assert (
        len(base64.urlsafe_b64decode(values["FERNET_KEY"])) == 32 and values["FERNET_KEY"] != fernet
    )
    assert len(bytes.fromhex(values["SALT"])) == 16 and values["SALT"] != "ab" * 16


_PLACES = (
    "PASSWORD={}", "export STRIPE_SECRET='{}'", "A=1 # {}", "# KEY={}", "URL=redis://:{}@cache",
    'KEY="a\n{}\nb"', "DB=Server=x;Password={}", "U=https://h/x?api_key={}", "DSN=a:{}@tcp(db)/x",
    "{}", "HOOK=https://h/T0/x9Q7{}", "ANY=x9Q7{}", "DSN=https://9f8e7{}@sentry/1",
    "R=redis://h:6379,password={}", "B=Endpoint=sb://h/;SharedAccessKey={}", "S=smtp://me@x.io:{}@h",
    "D=sqlserver://db:1433;user=sa;password={}",
)  # fmt: skip


@seed(16)
@settings(max_examples=300, deadline=None, database=None)
@given(
    st.sampled_from(_PLACES), st.text(string.ascii_letters + string.digits, min_size=8, max_size=40)
)
def test_no_secret_value_survives(place, secret):
    assert secret not in StandIns().in_dotenv(place.format(secret)).replace("x" * 8, "")


def test_a_patch_may_add_a_variable_to_the_template(tmp_path):
    store = open_store(make_repository(tmp_path / "p", {".env.example": "A=1"}), tmp_path / "data")
    snapshot = store.snapshot()
    patched = store.edit(snapshot.tree, write={".env.example": b"B=2"})

    files = sandbox_files(store, snapshot, ())

    assert files.with_templates_of(store, patched).contents == {".env": b"B=2"}


def test_a_login_in_json_stays_json_and_keeps_only_the_parts_of_an_address():
    public = {"engine": "postgres", "host": "db", "port": 5432, "username": "shop"}
    secret = {"password": "hunter", "pin": 4711, "user": "k8Zq3xV9wL", "database": "db;Pass=word"}

    text = StandIns().in_dotenv(f"DB_CREDENTIALS='{json.dumps(public | secret)}'\n")

    found = json.loads(read_dotenv(text)["DB_CREDENTIALS"])
    assert found.keys() == (public | secret).keys() and public.items() <= found.items()
    assert not any(word in text for word in ("hunter", "4711", "k8Zq3xV9wL", "=word"))


@pytest.mark.parametrize(
    "value",
    ['{"user": "hunter2"}', '{"hunter2": "alice"}', f'{{"host": {"[" * 600}"hunter2"{"]" * 600}}}'],
    ids=["no host", "as a key", "nested"],
)
def test_other_json_under_a_secret_name_is_replaced_whole(value):
    assert "hunter2" not in StandIns().in_dotenv(f"PASSWORDS='{value}'\n")


def test_a_login_under_an_ordinary_name_loses_its_password_and_keeps_its_settings():
    settings = {"host": "db:5432", "pool": 20, "mode": "fast"}

    text = StandIns().in_dotenv(f"DB='{json.dumps(settings | {'pw': 'hunter'})}'\n")

    assert "hunter" not in text and settings.items() <= json.loads(read_dotenv(text)["DB"]).items()


@pytest.mark.parametrize(
    "line",
    [
        'DB={"host":"db","psw":48213777}',
        'DB_SECRET={"host":"db","password":"48213","password":""}',
        'DB_SECRET={"host":"db","user":"admin:48213"}',
    ],
)
def test_a_login_in_json_hides_no_secret_in_a_number_a_repeated_key_or_a_user(line):
    assert "48213" not in StandIns().in_dotenv(f"{line}\n")


def test_a_django_fixture_keeps_its_groups_and_permissions_and_nothing_else():
    group = {"model": "auth.group", "pk": 7, "fields": {"name": "Créer", "permissions": [3]}}
    others = [
        {"model": "auth.user", "fields": {"name": "hunter1", "password": "hunter2"}},
        {"model": "auth.group", "fields": {"name": "Clerks", "token": "hunter3"}},
        {"model": "auth.group", "fields": {}, "token": "hunter4"},
        {"model": "auth.group", "fields": {"name": "hunter5_Zk93hQw7LmT2vXa8"}},
        {"model": "auth.group", "fields": {"permissions": [{"password": "hunter6"}]}},
    ]

    given = StandIns().in_json(json.dumps([group, *others]))

    assert json.loads(given)[0] == group
    assert "hunter" not in given
