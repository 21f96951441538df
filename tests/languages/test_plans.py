"""What is planned for each language, without a container."""

import json

import pytest

from orchestrator.toolchains.base import StepKind
from orchestrator.toolchains.detection import TOOLCHAINS
from orchestrator.toolchains.folders import matcher
from tests.support.node_projects import package
from tests.support.trees import plan, project_plan

CRATE = '[package]\nname = "a"\n[dependencies]\nitoa = "1"\n'
NODE = {"package.json": package("a", "jest", devDependencies={"jest": "^29"})}
POM = (
    "<project><dependencies>{}</dependencies><build>{}</build>"
    "<properties><a.version>1</a.version></properties></project>"
)


def engines(requirement):
    return {"package.json": package("a", engines={"node": requirement})}


WRAPPER = "gradle/wrapper/gradle-wrapper.properties"


@pytest.mark.parametrize(
    ("files", "asked"),
    [
        (NODE | {".nvmrc": "\ufeffv20.11.1\r\n"}, ["=20"]),
        (NODE | {".nvmrc": "lts/jod\n"}, ["=22"]),
        (NODE | {".nvmrc": "lts/*\n"}, []),
        (NODE | {".tool-versions": "python 3.12\nnodejs 18.2.0\n"}, ["=18"]),
        (engines(">=18"), []),
        (engines("^18.12 || ^20"), ["=20"]),
        (engines(">= 16 <22.0.0"), ["=20"]),
        (engines("16 - 18"), ["=18"]),
        (NODE | {"pnpm-lock.yaml": "lockfileVersion: '6.0'\n"}, ["pnpm=8"]),
        (NODE | {"yarn.lock": "# yarn\n__metadata:\n"}, ["yarn>=2"]),
        (NODE | {"bun.lock": "{}"}, ["bun"]),
        ({"Cargo.toml": CRATE, "rust-toolchain.toml": '[toolchain]\nchannel = "1.85"'}, ["=1.85"]),
        ({"Cargo.toml": CRATE, "rust-toolchain": "1.80.1\r\n"}, ["=1.80.1"]),
        ({"Cargo.toml": CRATE, "rust-toolchain": "stable\n"}, []),
        ({"go.mod": "module a\ngo 1.21\n"}, []),
        ({"go.mod": "module a\ngo 1.21\ntoolchain go1.40.2\n"}, [">=1.40.2"]),
        ({"pom.xml": "<project/>", ".java-version": "1.8\n"}, ["=8"]),
        ({"pom.xml": "<project><release>25</release></project>"}, [">=25"]),
        ({"build.gradle.kts": "kotlin { jvmToolchain(17) }"}, ["=17"]),
        (
            {"build.gradle.kts": "kotlin { jvmToolchain(11) }", ".java-version": "17"},
            ["=17", "=11"],
        ),
        ({"build.gradle": "jvmToolchain(21)", WRAPPER: "gradle-8.2-bin.zip"}, ["=17", "=21"]),
        ({"a.csproj": "", "global.json": '{"sdk": {"version": "9.0.100"}}'}, ["=9", "9.0.100"]),
        ({"a.csproj": "<TargetFramework>net9.0</TargetFramework>"}, ["=9"]),
        ({"Gemfile": "", ".ruby-version": "ruby-3.3.4\n"}, ["=3.3"]),
        ({"Gemfile": "ruby '~> 3.0'"}, []),
        ({"Gemfile": "ruby '~> 3.0.2'"}, ["=3.0"]),
        ({"Gemfile": "ruby '>= 3.3'"}, [">=3.3"]),
        ({"pom.xml": "<project/>", ".sdkmanrc": "java=17.0.9-tem\n"}, ["=17"]),
        ({"a.csproj": "", ".tool-versions": "dotnet 9.0.100\n"}, ["=9"]),
        ({"mix.exs": 'elixir: "~> 1.15.2"'}, ["=1.15"]),
        ({"mix.exs": 'elixir: "~> 1.15"'}, []),
        ({"mix.exs": "", ".tool-versions": "elixir 1.17.3-otp-27\n"}, ["=1.17"]),
    ],
)
def test_the_version_that_is_asked_for(files, asked):
    assert list(plan(files).recipe.args.values()) == asked


@pytest.mark.parametrize(
    ("files", "requirement"),
    [
        ({"Cargo.toml": CRATE, "rust-toolchain": "nightly-2025-01-01"}, "Rust nightly"),
        (engines("^8"), "Node ^8"),
        ({"composer.json": '{"require": {"php": "^8.4"}}'}, "PHP ^8.4"),
    ],
)
def test_a_version_that_cannot_be_had_is_reported(files, requirement):
    assert any(requirement in risk for risk in plan(files).risks)


def node_with(requirement, **fields):
    return package("a", "jest", devDependencies={"jest": "^29", "extra": requirement}, **fields)


@pytest.mark.parametrize(
    ("name", "base", "plain", "foreign"),
    [
        ("package.json", NODE["package.json"], node_with("^1"), node_with("someone/elsewhere")),
        ("Cargo.toml", CRATE, CRATE + 'extra = "1"', CRATE + 'extra = { git = "elsewhere" }'),
        ("Gemfile", "gem 'a'\n", "gem 'a'\ngem 'extra', '~> 1'\n", "gem 'a'\nsystem 'elsewhere'\n"),
        ("mix.exs", '[{:a, "1"}]', '[{:a, "1"}, {:extra, "~> 1"}]', '[{:a, git: "elsewhere"}]'),
        ("build.gradle", "x {\n}", "x {\n  api 'g:extra:1'\n}", "x {\n  exec 'elsewhere'\n}"),
        ("composer.json", "{}", '{"require": {"extra": "1"}}', '{"repositories": ["elsewhere"]}'),
        (
            "a.csproj",
            "<Project>\n</Project>",
            '<Project><PackageReference Include="extra" Version="1" />\n</Project>',
            '<Project><Exec Command="elsewhere" />\n</Project>',
        ),
    ],
)
def test_a_patch_may_name_packages_but_not_sources_or_scripts(name, base, plain, foreign):
    assert b"extra" in plan({name: base}, {name: plain}).install.files[name]
    refused = plan({name: base}, {name: foreign})
    assert b"elsewhere" not in refused.install.files[name]
    assert any(f"leaves out the changes to {name}" in risk for risk in refused.risks)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("package-lock.json", '"resolved": "https://{}.test/a/-/{}.tgz",'),
        ("yarn.lock", '  resolved "https://{}.test/a/-/{}.tgz#0f"'),
        ("pnpm-lock.yaml", "  resolution: {{tarball: https://{}.test/{}.tgz}}"),
    ],
)
def test_a_lockfile_may_not_name_a_new_host(name, line):
    files = NODE | {name: line.format("mirror", "a")}
    assert b"extra" in plan(files, {name: line.format("mirror", "extra")}).install.files[name]
    assert b"extra" not in plan(files, {name: line.format("other", "extra")}).install.files[name]


def test_the_scripts_of_a_patch_are_flagged_and_not_installed():
    patched = plan(NODE, {"package.json": node_with("1", scripts={"postinstall": "surprise"})})
    assert json.loads(patched.install.files["package.json"])["scripts"] == {"test": "jest"}
    assert list(patched.scripts.values()) == ["surprise"]


def test_a_pom_keeps_the_dependencies_of_the_patch_and_the_build_of_the_base():
    base, added = POM.format("", ""), POM.format("<dependency>extra</dependency>", "")
    blend = plan({"pom.xml": base}).layout.manifests["pom.xml"]
    raised = added.replace(">1<", ">2<").encode()
    assert blend(raised, base.encode()) == raised
    blended = blend(added.replace("<build>", "<build><skipTests/>").encode(), base.encode())
    assert b"extra" in blended
    assert b"skipTests" not in blended


def test_workspace_packages_are_built_in_order_if_their_entry_is_missing():
    built = {"main": "dist/index.js", "scripts": {"build": "tsc"}}
    files = {
        "package.json": package("all", workspaces=["p/*"]),
        "p/a/package.json": package("a", dependencies={"b": "*"}, **built),
        "p/b/package.json": package("b", **built),
        "p/c/package.json": package("c", **built),
        "p/c/dist/index.js": "",
    }
    prepare = plan(files).prepare
    assert prepare.index("p/b") < prepare.index("p/a")
    assert "./p/c" not in prepare


def test_a_cargo_workspace_is_tested_at_once_wherever_the_task_is_set():
    files = {"Cargo.toml": '[workspace]\nmembers = ["c/*"]'}
    files |= {f"c/{name}/Cargo.toml": CRATE for name in "ab"}
    (job,) = project_plan(files, scope=("c/b",)).suites
    assert job.name == "cargo test --workspace --no-fail-fast"


@pytest.mark.parametrize(
    ("more", "count"),
    [
        ('[features]\ndefault = ["std"]\nstd = []', 1),
        ('[features]\ndefault = ["std"]\nstd = []\nextra = []', 2),
        ('serde = { version = "1", optional = true }', 2),
    ],
)
def test_features_beyond_the_default_ones_get_a_suite(more, count):
    files = {"Cargo.toml": '[workspace]\nmembers = ["a"]', "a/Cargo.toml": CRATE + more}
    assert len(plan(files).suites) == count


@pytest.mark.parametrize(
    ("files", "has_gap"),
    [
        ({"Cargo.toml": CRATE, "rust-toolchain": "nightly"}, True),
        ({"Cargo.toml": CRATE, "rust-toolchain": "1.80"}, False),
        ({"Gemfile": "", ".ruby-version": "jruby-9.4.0.0"}, True),
        ({"Gemfile": "", ".ruby-version": "3.1.7"}, False),
        ({"composer.json": "{}", ".php-version": "8.1.3"}, True),
        ({"composer.json": "{}", ".tool-versions": "php 8.2.30"}, False),
        *(
            ({"composer.json": json.dumps({"require": {"php": requirement}})}, has_gap)
            for has_gap, requirements in {
                True: (">=8.3", "^7.4", "~8.1.0", "8.1.*", ">=7.4 <8.2", "7.4 - 8.1"),
                False: ("*", ">=7.1", "^7.4|^8.0", "~8.1", "~8.2.5", "8.*", ">= 8.0, <8.2.9"),
            }.items()
            for requirement in requirements
        ),
    ],
)
def test_a_language_that_differs_from_the_pin_is_a_gap(files, has_gap):
    assert bool(plan(files).version_gap) is has_gap


@pytest.mark.parametrize(
    ("manifest", "source"),
    [
        ("Cargo.toml", "src/a.rs"),
        ("go.mod", "a/a.go"),
        ("pom.xml", "src/main/java/A.java"),
        ("build.gradle", "src/main/kotlin/A.kt"),
        ("a.csproj", "A.cs"),
        ("Gemfile", "lib/a.rb"),
        ("composer.json", "src/A.php"),
        ("mix.exs", "lib/a.ex"),
    ],
)
def test_source_files_are_told_from_other_files(manifest, source):
    is_source = matcher(*plan({manifest: ""}).layout.sources)
    assert is_source(source)
    assert not is_source("README.md")


@pytest.mark.parametrize("content", [b"", b"\xff\x00{[", b"[1]", b'{"scripts": 1, "require": []}'])
@pytest.mark.parametrize("toolchain", TOOLCHAINS[1:], ids=lambda toolchain: toolchain.name)
def test_a_malformed_manifest_is_left_to_its_tool(toolchain, content):
    for name in toolchain.manifests:
        assert plan({name.replace("*", "a"): content}).recipe.name == toolchain.name


@pytest.mark.parametrize(
    ("files", "hook", "code"),
    [
        ({"Gemfile": ""}, "lib/minitest/quiet_plugin.rb", "lib/minitest/matchers.rb"),
        (NODE, "vitest.config.ts", "src/vitest.ts"),
    ],
)
def test_code_that_is_named_after_a_runner_is_still_code(files, hook, code):
    layout = plan(files).layout
    is_runner = matcher(*layout.runner, *layout.shadows)
    assert is_runner(hook)
    assert not is_runner(code)


@pytest.mark.parametrize(
    "hook",
    [
        {".pnpmfile.cjs": ""},
        {".yarnrc.yml": "plugins:\n  - path: a.cjs\n"},
        {".yarnrc.yml": "npmRegistryServer: https://a.invalid/${TOKEN}\n"},
        {".cargo/config.toml": "[build]\nrustc-wrapper = 'a'\n"},
    ],
)
def test_a_fetch_that_the_project_can_hook_into_says_so(hook):
    files = {"Cargo.toml": CRATE} if ".cargo/config.toml" in hook else NODE
    assert plan(files).install.steps[0].kind is StepKind.FETCH
    assert plan(files | hook).install.steps[0].kind is StepKind.HOOKED_FETCH


@pytest.mark.parametrize(
    ("files", "shown"),
    [
        (
            {"Gemfile": "gemspec", "a.gemspec": "require_relative 'lib/a/about'\ns.name = 'a'"}
            | {"lib/a/about.rb": "require 'a/more'", "lib/a/more.rb": "", "lib/a.rb": "SECRET"},
            "lib/a/more.rb",
        ),
        (
            {"build.gradle": "", "buildSrc/src/A.java": "", "src/main/java/B.java": "SECRET"},
            "buildSrc/src/A.java",
        ),
        ({"mix.exs": '[{:a, "1"}]', "VERSION": "", "lib/a.ex": "SECRET"}, "VERSION"),
        ({"a.csproj": "", "a.props": "", "A.cs": "SECRET"}, "a.props"),
    ],
)
def test_a_build_script_is_shown_only_the_source_that_it_names(files, shown):
    is_hidden = matcher(*plan(files).install.hidden)
    assert [path for path in files if is_hidden(path)] == [p for p in files if files[p] == "SECRET"]
    assert not is_hidden(shown)


@pytest.mark.parametrize(
    ("files", "source"),
    [
        (NODE, "index.js"),
        ({"Cargo.toml": CRATE}, "src/lib.rs"),
        ({"go.mod": "module a"}, "a.go"),
        ({"composer.json": "{}"}, "src/A.php"),
        ({"pyproject.toml": "[build-system]"}, "a.py"),
    ],
)
def test_a_fetch_is_given_no_source(files, source):
    assert b"SECRET" not in b"".join(plan(files | {source: "SECRET"}).install.files.values())


def test_gradle_9_does_not_start_on_an_old_toolchain():
    assert plan({"build.gradle": "jvmToolchain(8)"}).recipe.args == {"TOOLCHAIN_VERSION": "=8"}


@pytest.mark.parametrize(
    ("project", "settings", "arguments"),
    [
        ("xunit", "", "./a.csproj --logger trx"),
        ('<Project Sdk="MSTest.Sdk/3.6.0">', "", "./a.csproj -- --report-trx"),
        ("xunit.v3", "Microsoft.Testing.Platform", "--project ./a.csproj --report-xunit-trx"),
    ],
)
def test_each_dotnet_test_platform_is_asked_for_its_report(project, settings, arguments):
    files = {"a.csproj": project, "global.json": f'{{"test": {{"runner": "{settings}"}}}}'}
    assert plan(files).suites[0].command.startswith(f"dotnet test --no-restore {arguments} ")


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({"Makefile": "# cargo clippy"}, None),
        ({"clippy.toml": ""}, "-- -A unused -A deprecated"),
        ({"src/lib.rs": "#![deny(clippy::all)]"}, "-- -A unused -A deprecated"),
        (
            {".github/workflows/a.yml": "run: cargo clippy --tests -- -Dwarnings -A clippy::x; rm"},
            "--tests -- -A clippy::x",
        ),
    ],
)
def test_clippy_runs_where_the_project_uses_it(files, arguments):
    labels = [linter.label for linter in plan({"Cargo.toml": CRATE, **files}).linters]
    assert labels == ([f"cargo clippy --workspace {arguments}"] if arguments else [])


@pytest.mark.parametrize(
    ("name", "old", "new", "is_left_out"),
    [
        ("pnpm-workspace.yaml", "catalog: {a: 1}", "catalog: {a: 2}", True),
        (
            "package.json",
            '{"pnpm": {"overrides": {}}}',
            '{"pnpm": {"overrides": {"a": "2"}}}',
            True,
        ),
        ("package.json", "{}", '{"dependencies": {"a": "github:x/a"}}', True),
        ("vendor/a.tgz", "one", "two", True),
        ("test/sample.tgz", "one", "two", False),
        ("src/patches/a.js", "one", "two", False),
        ("test/fixtures/x/.npmrc", "one", "two", False),
        ("test/fixtures/x/package.json", "{}", '{"dependencies": {"a": "github:x/a"}}', False),
        ("package.json", "{}", '{"dependencies": {"a": "2"}}', False),
    ],
)
def test_a_change_that_nodes_install_leaves_out_is_a_gap(name, old, new, is_left_out):
    base = {"package.json": '{"dependencies": {"a": "file:vendor/a.tgz"}}', name: old}
    member = {"packages/b/package.json": '{"dependencies": {"c": "1"}}'}
    assert bool(plan(base | member, {name: new}).install_gaps) is is_left_out
