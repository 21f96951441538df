"""PHP: Composer, with PHPUnit or Pest."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from orchestrator.domain.test_results import SuiteReport
from orchestrator.domain.tools import WORKSPACE
from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.toolchains.base import (
    Install,
    InstallStep,
    Layout,
    ProjectContext,
    ReportParser,
    StepKind,
    Suite,
    Toolchain,
    ToolchainPlan,
)
from orchestrator.toolchains.folders import TreeFolder, join
from orchestrator.toolchains.install_inputs import vet
from orchestrator.toolchains.manifests import dig, items, json_sections, read_json, table
from orchestrator.toolchains.reports import Output, parse_junit
from orchestrator.toolchains.versions import allows_series, dotted, pinned

_DEBIANS = (8, 2)
_WITH_PLUGINS = "--no-scripts --no-interaction"
_QUIETLY = f"{_WITH_PLUGINS} --no-plugins"


def plan(site: ProjectContext) -> ToolchainPlan:
    manifest, patched = (read_json(f.text("composer.json")) for f in (site.base, site.patched))
    inputs = vet(site, ["/composer.json", "/composer.lock"], _sources)
    # Pest and Laravel take the folder above it for the project. One that is committed stays.
    home = site.scratch if site.base.find("/vendor/") else join(WORKSPACE, site.base.root)
    vendor = f"{home}/vendor"
    options = f"{_QUIETLY} --no-autoloader"
    fetch = (
        f"{{ composer install {options} || composer update {options}; }} && "
        f"mv {shlex.quote(vendor)} {site.deps}/"
    )
    files = _local_repositories(site.base, manifest) | inputs.files
    install = Install(
        steps=(InstallStep(StepKind.FETCH, fetch),), files=files, label="composer install"
    )
    needs = table(manifest, "require") | table(manifest, "require-dev")
    runner = "pest" if "pestphp/pest" in needs else "phpunit"
    configured = site.base.find("/phpunit.xml*", "/phpunit.dist.xml")
    tests = site.base.find("*Test.php")
    command = runner if configured or not tests else f"{runner} {_top(tests[0])}"
    suite = Suite(command=f'{command} --log-junit "$COUNCIL_REPORTS/php.xml"', label=command)
    version_gap = _version_gap(site.base, str(needs.get("php", "")))
    return ToolchainPlan(
        recipe=Recipe("php"),
        manager="composer",
        install=install if site.base.has("composer.json") else None,
        env={"COMPOSER_VENDOR_DIR": vendor, "PATH": f"{vendor}/bin:$PATH"},
        prepare=_prepare(site.deps, shlex.quote(vendor)),
        suites=(suite,) if configured or tests else (),
        reader=ReportParser(parse=parse_phpunit),
        layout=Layout(
            tests=("[Tt]ests/", "/test/", "*Test.php", "*.phpt"),
            sources=("*.php",),
            runner=("phpunit.xml*", "phpunit.dist.xml"),
            shadows=("/vendor",),
            manifests={"composer.json": json_sections(("autoload-dev",), ("config",))},
        ),
        dependencies=frozenset(table(patched, "require") | table(patched, "require-dev")),
        scripts={
            f"the {name} script of composer.json": json.dumps(script)
            for name, script in table(patched, "scripts").items()
            if name.startswith(("pre-", "post-"))
        },
        version_gap=version_gap,
        install_gaps=inputs.risks,
        risks=(*filter(None, [version_gap]), *inputs.risks),
    )


def _prepare(deps: str, vendor: str) -> str:
    """The autoloader lists the project's own classes, so each tree gets its own.

    The plugins that the project allows run now, offline: Pest finds its own through one.
    """
    dump = f"composer dump-autoload {_WITH_PLUGINS} || composer dump-autoload {_QUIETLY}"
    copy = f"mkdir -p {vendor} && cp -RP --remove-destination {deps}/vendor/. {vendor}"
    return (
        f"if [ -d {deps}/vendor ]; then {copy} && "
        f"echo >{vendor}/CACHEDIR.TAG && {{ {dump}; }}; fi"  # the tag keeps it out of the patch
    )


def _local_repositories(folder: TreeFolder, manifest: dict[str, Any]) -> dict[str, bytes]:
    """The manifest of a package that is linked, and all of one that is copied or unpacked."""
    paths, top = [], folder.top
    for each in (*items(manifest, "repositories"), *table(manifest, "repositories").values()):
        place = str(dig(each, "url") or dig(each, "package", "dist", "url") or "")
        place = join(folder.root, place.removeprefix("file://")) if place else ""
        linked = dig(each, "type") == "path" and dig(each, "options", "symlink") is not False
        if place and place != folder.root:
            paths += top.find(f"/{place}/composer.json" if linked else f"/{place}")
    return {folder.path_to(path): content for path, content in top.contents(paths).items()}


def _top(path: str) -> str:
    folder = path.partition("/")[0]
    return folder if folder != path and folder.isalnum() else "."


def _version_gap(folder: TreeFolder, constraint: str) -> str | None:
    pin = pinned(folder, "php", ".php-version")
    unmet = (
        requirement for requirement in (pin, constraint) if not allows_series(requirement, _DEBIANS)
    )
    return next(
        (f"The project asks for PHP {w}; PHP {dotted(_DEBIANS)} is used." for w in unmet), None
    )


def _sources(text: str) -> Iterator[str]:
    data = read_json(text)
    yield from (json.dumps(data[key]) for key in ("repositories", "config") if key in data)
    for kind in ("packages", "packages-dev"):
        for package in data[kind] if isinstance(data.get(kind), list) else ():
            yield from re.findall(r"^\w+://[^/]*", str(dig(package, "dist", "url")))


def parse_phpunit(output: Output) -> SuiteReport | None:
    def name(owner: str, test: str, file: str | None) -> str:
        test = re.sub(r" with data set (.*)", r"[\1]", test)
        return f"{owner or file}::{test}"

    return parse_junit(output, name, is_ordered=True)


PHP = Toolchain(name="php", manifests=("composer.json",), plan=plan, sources=("*Test.php",))
