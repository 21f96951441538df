"""Ruby: Bundler, with RSpec, Minitest or test-unit."""

import re

from orchestrator.domain.test_results import End, SuiteReport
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
from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.install_inputs import all_but_named, script_powers, vet
from orchestrator.toolchains.namesakes import with_unique_names
from orchestrator.toolchains.reports import Output, parse_events
from orchestrator.toolchains.shell import bring_lock, helpers, keep_lock
from orchestrator.toolchains.versions import dotted, numbers, pinned

_DEBIANS = (3, 1)
_GEM = re.compile(
    r"""^[ \t]*(?:gem|\w+\.add_(?:development_|runtime_)?dependency)[ (]+["']([\w.-]+)["']"""
    r"""(?:,\s*(?:["'][\w.~<>=! ]+["']|require:\s*false|group:\s*:\w+))*\)?[ \t]*$""",
    re.MULTILINE,
)
_MANIFESTS = ("/Gemfile", "*.gemspec")
_SOURCE = ("*.rb", "*.erb", "*.rake")
_SHADOWS = (
    "**/minitest/*_plugin.rb", "**/minitest/autorun.rb", "/minitest.rb", "/lib/minitest.rb",
    "/lib/rspec.rb", "/lib/rspec/core.rb", "/lib/test/unit.rb",
)  # fmt: skip
_NOT_LOADED = re.compile(r"in [`'](?:\w+#)?require(?:_relative)?'")
_LOAD_TESTS = """ruby -Ilib -Itest -I. -e 'Dir["{}"].sort.each {{ |f| require "./#{{f}}" }}'"""


def plan(site: ProjectContext) -> ToolchainPlan:
    bundled = site.installs and site.base.has("Gemfile")
    inputs = vet(site, _MANIFESTS, script_powers(_GEM)) | vet(
        site, ["/Gemfile.lock"], lambda text: re.findall(r"remote: (.*)", text)
    )
    scripts = site.base.find(*_MANIFESTS, "Gemfile*")
    install = Install(
        steps=(
            InstallStep(
                StepKind.SCRIPT, f"bundle install && {keep_lock('Gemfile.lock', site.deps)}"
            ),
        ),
        files=inputs.files,
        label="bundle install",
        hidden=(*all_but_named(site.base, _SOURCE, scripts), "!version.rb", "!/vendor/**/*.rb"),
    )
    version_gap = _other_implementation(site.base)
    return ToolchainPlan(
        recipe=Recipe("ruby") if version_gap else _recipe(site.base),
        manager="bundler",
        install=install if bundled else None,
        env={"GEM_HOME": f"{site.deps}/gems"} if bundled else {},
        helpers=helpers("ruby_hook.rb"),
        prepare=bring_lock("Gemfile.lock", site.deps),
        suites=tuple(
            Suite(command="bundle exec " * bundled + command, must_report=False)
            for command in _commands(site.base)
        ),
        reader=ReportParser(parse=parse_ruby, env={"RUBYOPT": f"-r{site.scratch}/ruby_hook.rb"}),
        layout=Layout(
            tests=("/test/", "/spec/", "*_test.rb", "*_spec.rb"),
            sources=("*.rb", "*.erb"),
            runner=("Rakefile", "*.rake", ".rspec*", ".bundle/", ".simplecov"),
            shadows=_SHADOWS,
        ),
        dependencies=frozenset(_GEM.findall(site.patched.all_text(*_MANIFESTS))),
        version_gap=version_gap,
        risks=(*filter(None, [version_gap]), *(inputs.risks if bundled else ())),
    )


def _commands(folder: TreeFolder) -> list[str]:
    commands = ["rspec"] if folder.find("/spec/**/*_spec.rb") else []
    if folder.has("bin/rails") and folder.find("/test/**/*_test.rb"):
        return [*commands, "ruby bin/rails test"]
    if folder.find("/test/**/*_test.rb", "/test/**/test_*.rb", "/test/**/spec_*.rb"):
        commands.append(_LOAD_TESTS.format("test/**/{*_test,test_*,spec_*}.rb"))
    return commands


def parse_ruby(output: Output) -> SuiteReport | None:
    report = parse_events(with_unique_names(output))
    if report is None and output.exit_code and _NOT_LOADED.search(output.text):
        return SuiteReport(end=End.CRASHED)
    return report


def _other_implementation(folder: TreeFolder) -> str | None:
    pin = pinned(folder, "ruby", ".ruby-version")
    if pin.startswith(("jruby", "truffleruby", "mruby")):
        return f"The project asks for {pin}; Ruby {dotted(_DEBIANS)} is used."
    return None


def _recipe(folder: TreeFolder) -> Recipe:
    found = re.search(r"""^ruby[ (]+["'](~>|>=|) *(\d.*)""", folder.text("Gemfile"), re.MULTILINE)
    sign, declared = (found[1], numbers(found[2])) if found else ("", ())
    is_minimum = sign == ">=" or (sign == "~>" and not declared[2:])
    exact = numbers(pinned(folder, "ruby", ".ruby-version")) or (() if is_minimum else declared)
    specs = re.findall(r"required_ruby_version.*", folder.all_text("/*.gemspec"))
    least = max((declared, *map(numbers, specs)))
    if exact[:2] not in ((), _DEBIANS):
        # Bundler insists on the very release that a Gemfile names.
        strict = re.search(r"^ruby\b(?!.*[~>])", folder.text("Gemfile"), re.MULTILINE)
        return Recipe("ruby", {"RUBY_VERSION": f"={dotted(exact if strict else exact[:2])}"})
    return Recipe("ruby", {"RUBY_VERSION": f">={dotted(least)}"} if least[:2] > _DEBIANS else {})


RUBY = Toolchain(
    name="ruby",
    manifests=("Gemfile", "*.gemspec"),
    plan=plan,
    sources=("*_test.rb", "test_*.rb", "*_spec.rb"),
)
