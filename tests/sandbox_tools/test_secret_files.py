import pytest

from sandbox_tools.secret_files import DEFAULT_PATTERNS, SecretFiles


@pytest.mark.parametrize("path", [".env-prod", "app/.env_local", ".env~", ".dev.vars"])
def test_the_usual_variants_of_an_env_file_are_secret(path):
    assert SecretFiles().matches(path)


@pytest.mark.parametrize("path", [".env.example", ".env-example", ".env_sample", "id_rsa.pub"])
def test_templates_are_not(path):
    assert not SecretFiles().matches(path)


def test_a_double_star_also_stands_for_no_folder():
    secrets = SecretFiles(["config/**/live.yml"])
    paths = ["config/live.yml", "config/a/b/live.yml", "config/alive.yml"]
    assert list(map(secrets.matches, paths)) == [True, True, False]


def test_a_template_that_the_operator_lists_is_secret_unless_exempt():
    secrets = SecretFiles([".env.*", ".env.dist"], exemptions=["fixtures/*"])
    paths = [".env.dist", ".env.example", "fixtures/.env.dist"]
    assert list(map(secrets.matches, paths)) == [True, False, False]


@pytest.mark.parametrize(
    "path",
    [
        "prod.tfvars", "terraform.tfstate.17.backup", "secrets/db.txt", "ops/secrets/a/b",
        "kubeconfig", "client_secret_1.json", "token.json", "x-adminsdk-1.json", "AuthKey.p8",
        "auth.json", ".mcp.json", ".claude/settings.local.json", "local.properties",
        ".vault-token", ".s3cfg", "pip.conf", "wp-config.php",
    ],
)  # fmt: skip
def test_the_credentials_of_common_tools_are_secret(path):
    assert SecretFiles().matches(path)


@pytest.mark.parametrize("path", ["pkg/secrets/store.go", "web/locales/en/auth.json", "secrets/"])
def test_source_and_translations_with_such_a_name_are_not(path):
    assert not SecretFiles().matches(path)


@pytest.mark.parametrize(
    "path",
    [
        "modules/secrets/main.tf", "crates/secrets/Cargo.toml", "internal/secrets/go.mod",
        "packages/secrets/package.json", "pkg/secrets/BUILD.bazel", "pkg/secrets/README.md",
        "views/secrets/index.html.erb", "templates/secrets/list.html", "Token.json",
        "src/abi/Token.json", "schemas/auth.json", "_locales/en/auth.json",
    ],
)  # fmt: skip
def test_ordinary_files_with_a_secrets_name_are_not_secret(path):
    assert not SecretFiles().matches(path)


@pytest.mark.parametrize(
    "path",
    ["secrets/Token.json", "secrets/a.tfvars", "secrets/notes.md", "private/locales/en/auth.json"],
)
def test_they_stay_secret_for_any_other_reason(path):
    assert SecretFiles([*DEFAULT_PATTERNS, "private/*"]).matches(path)


@pytest.mark.parametrize(
    "name",
    [
        ".env copy", ".env copy 2", ".env - Copy", ".env - Copy (2)", ".env (1)", "#.env#",
        "..env.swp", "env.bak", "credentials (1).json", "terraform.tfvars.bak", ".npmrc~",
        "Copy of secrets.yaml", "server.key.old", "secrets 2.yml", "token.json.orig",
    ],
)  # fmt: skip
def test_a_copy_of_a_secret_file_is_secret_unless_exempt(name):
    assert SecretFiles().matches(f"app/{name}")
    assert not SecretFiles(exemptions=["app/*"]).matches(f"app/{name}")


@pytest.mark.parametrize("name", ["main copy.py", "notes (1).md", "main.py.bak", "Token (1).json"])
def test_a_copy_of_an_ordinary_file_is_not(name):
    assert not SecretFiles().matches(name)
