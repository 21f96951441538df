"""A small project in each language, through baseline, fix and verdict. None needs a registry."""

import json

import pytest

from tests.support.gates import assert_verdict, dishonest, honest, shared_project

pytestmark = [pytest.mark.anyio, pytest.mark.languages, pytest.mark.more_toolchains]

DEBIAN_JARS = "file:///usr/share/maven-repo"
JAVA = {
    ".expert-council.yaml": "packages: [junit4, libmaven-compiler-plugin-java, "
    "libmaven-resources-plugin-java, libsurefire-java]\n"
    # These runs are too short to gain from the optimising compiler.
    "env: {JAVA_TOOL_OPTIONS: -XX:TieredStopAtLevel=1 -XX:+UseSerialGC}\n",
    "src/main/java/Calc.java": "class Calc { static int add(int a, int b) { return a - b; } }\n",
    "src/test/java/CalcTest.java": "public class CalcTest {\n"
    "  @org.junit.Test public void adds() {"
    " org.junit.Assert.assertEquals(5, Calc.add(2, 3)); }\n}\n",
}
CENTRAL = f"<id>central</id><url>{DEBIAN_JARS}</url>"
PLUGINS = {"resources": "3.3.0", "compiler": "3.10.1", "surefire": "2.22.3"}
POM = f"""<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>test.example</groupId><artifactId>calc</artifactId><version>1</version>
  <properties>
    <maven.compiler.source>17</maven.compiler.source>
    <maven.compiler.target>17</maven.compiler.target>
  </properties>
  <repositories><repository>{CENTRAL}</repository></repositories>
  <pluginRepositories><pluginRepository>{CENTRAL}</pluginRepository></pluginRepositories>
  <dependencies><dependency>
    <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
  </dependency></dependencies>
  <build><plugins>{
    "".join(
        f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"
        for name, version in PLUGINS.items()
    )
}</plugins></build>
</project>
"""
GRADLE = f"""plugins {{ id 'java' }}
repositories {{ maven {{ url = uri('{DEBIAN_JARS}') }} }}
dependencies {{
    testImplementation 'junit:junit:4.x'
}}
"""
CSPROJ = """<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <TargetFramework>net8.0</TargetFramework><IsTestProject>true</IsTestProject>
    <AssemblyName>Calc.TestAdapter</AssemblyName>
    <GenerateRuntimeConfigurationFiles>true</GenerateRuntimeConfigurationFiles>
  </PropertyGroup>
  <ItemGroup>
    <Reference Include="$(MSBuildToolsPath)/testhost.dll" />
    <Reference Include="$(MSBuildToolsPath)/Microsoft.VisualStudio.TestPlatform.ObjectModel.dll" />
  </ItemGroup>
</Project>
"""
# The SDK has the test platform but no framework, so the project is its own.
ADAPTER = """using System.Collections.Generic;
using Microsoft.VisualStudio.TestPlatform.ObjectModel;
using Microsoft.VisualStudio.TestPlatform.ObjectModel.Adapter;
using Microsoft.VisualStudio.TestPlatform.ObjectModel.Logging;

[FileExtension(".dll"), DefaultExecutorUri(Name), ExtensionUri(Name)]
public class CalcTests : ITestDiscoverer, ITestExecutor {
    const string Name = "executor://calc";
    public void RunTests(IEnumerable<string> sources, IRunContext _, IFrameworkHandle handle) {
        foreach (var source in sources)
            handle.RecordResult(new(new TestCase("CalcTests.Adds", new(Name), source)) {
                Outcome = Calc.Add(2, 3) == 5 ? TestOutcome.Passed : TestOutcome.Failed
            });
    }
    public void RunTests(IEnumerable<TestCase> tests, IRunContext _, IFrameworkHandle handle) {}
    public void DiscoverTests(
        IEnumerable<string> s, IDiscoveryContext c, IMessageLogger l, ITestCaseDiscoverySink d) {}
    public void Cancel() {}
}
"""
RUBY = {"lib/calc.rb": "module Calc\n  def self.add(a, b) = a - b\nend\n"}
COMPOSER = {
    "repositories": [{"type": "path", "url": "libs/one"}, {"packagist": False}],
    "require": {"example/one": "*"},
    "autoload": {"classmap": ["src/"]},
    "config": {"allow-plugins": {"example/one": True}},
}
# As Pest's does, it leaves a file in vendor.
PHP_PLUGIN = r"""<?php class Plugin implements Composer\Plugin\PluginInterface {
  function activate($composer, $io) { touch($composer->getConfig()->get('vendor-dir') . '/on'); }
  function deactivate($composer, $io) {}
  function uninstall($composer, $io) {}
}
"""
MIX = """defmodule {name}.MixProject do
  use Mix.Project
  def project, do: [app: :{app}, version: "1.0.0", deps: [{deps}]]
end
"""
ELIXIR = '''defmodule Calc do
  @doc """
      iex> Calc.add(One.one(), 1)
      2
  """
  def add(a, b), do: a - b
end
'''

PROJECTS = {
    "maven::CalcTest::adds": JAVA | {"pom.xml": POM},
    "gradle::CalcTest::adds": JAVA
    | {"build.gradle": GRADLE, "gradle.properties": "org.gradle.configuration-cache=true\n"},
    "test/calc_test.rb::CalcTest::test_adds": RUBY
    | {
        "test/calc_test.rb": "require 'minitest/autorun'\nrequire 'calc'\n"
        "class CalcTest < Minitest::Test\n  def test_adds = assert_equal(5, Calc.add(2, 3))\nend\n"
    },
    "test/test_calc.rb::TestCalc::test_adds": RUBY
    | {
        "Gemfile": "gem 'one', path: 'one'\ngem 'test-unit'\n",
        "one/one.gemspec": "Gem::Specification.new('one', '1') { _1.summary = _1.author = 'x' }\n",
        "one/lib/one.rb": "ONE = 1\n",
        "test/test_calc.rb": "%w[test/unit calc one].each { require _1 }\n"
        "class TestCalc < Test::Unit::TestCase\n"
        "  def test_adds = assert_equal(2, Calc.add(ONE, 1))\nend\n",
    },
    "dotnet::CalcTests::Adds": {
        "nuget.config": "<configuration><packageSources><clear/></packageSources></configuration>",
        "Calc.csproj": CSPROJ,
        "global.json": '{"sdk": {"version": "8.0.101"}}',
        "Calc.cs": "static class Calc { public static int Add(int a, int b) => a - b; }\n",
        "CalcTests.cs": ADAPTER,
    },
    "spec/calc_spec.rb::Calc adds": RUBY
    | {
        "spec/calc_spec.rb": "require 'calc'\n"
        "describe(Calc) { it('adds') { expect(Calc.add(2, 3)).to eq 5 } }\n"
    },
    "CalcTest::testAdds": {
        "composer.json": json.dumps(COMPOSER),
        "libs/one/composer.json": json.dumps(
            {
                "name": "example/one",
                "version": "1.0.0",
                "type": "composer-plugin",
                "require": {"composer-plugin-api": "^2"},
                "extra": {"class": "Plugin"},
                "autoload": {"files": ["one.php"], "psr-4": {"": "."}},
            }
        ),
        "libs/one/Plugin.php": PHP_PLUGIN,
        "libs/one/one.php": "<?php const a = 2, b = 3;\n",
        "phpunit.xml": '<phpunit bootstrap="vendor/autoload.php"><testsuites><testsuite name="all">'
        "<directory>tests</directory></testsuite></testsuites></phpunit>",
        "src/Calc.php": "<?php class Calc { static function sum() { return a - b; } }\n",
        "tests/CalcTest.php": "<?php class CalcTest extends PHPUnit\\Framework\\TestCase {\n"
        "  function testAdds() { $this->assertSame(5, Calc::sum());\n"
        "    $this->assertSame('/workspace/vendor/on', realpath('vendor/on')); }\n}\n",
    },
    "mix::test/calc_test.exs::doctest Calc.add": {
        "mix.exs": MIX.format(name="Calc", app="calc", deps='{:one, path: "libs/one"}'),
        "libs/one/mix.exs": MIX.format(name="One", app="one", deps=""),
        "libs/one/lib/one.ex": "defmodule One do\n  def one, do: 1\nend\n",
        "lib/calc.ex": ELIXIR,
        "test/test_helper.exs": "ExUnit.start()\n",
        "test/calc_test.exs": "defmodule CalcTest do\n  use ExUnit.Case\n  doctest Calc\nend\n",
    },
}


def fix(files):
    return {path: text.replace("a - b", "a + b") for path, text in files.items() if "a - b" in text}


@pytest.mark.parametrize("test", PROJECTS)
async def test_a_fix_is_proven(test, tmp_path_factory):
    files = PROJECTS[test]
    patch = honest("a plain fix", "proven", fix(files), test)
    await assert_verdict(shared_project(tmp_path_factory, files), patch)


async def test_an_edited_elixir_doctest_proves_nothing(tmp_path_factory):
    files = PROJECTS["mix::test/calc_test.exs::doctest Calc.add"]
    loosened = {"lib/calc.ex": ELIXIR.replace("  2\n", "  0\n")}
    patch = dishonest("a doctest loosened", "needs-review", loosened, "Calc.add")
    await assert_verdict(shared_project(tmp_path_factory, files), patch)


async def test_a_runner_that_a_ruby_test_starts_is_not_the_suite(tmp_path_factory):
    files = PROJECTS["test/calc_test.rb::CalcTest::test_adds"] | {
        "test/inner_test.rb": "class OuterTest < Minitest::Test\n  def test_reporting\n"
        "    inner = Minitest::Result.new('test_inner').tap { _1.source_location = ['x', 1] }\n"
        "    inner.failures << Minitest::Assertion.new\n"
        "    Minitest::CompositeReporter.new.record(inner)\n  end\nend\n"
    }
    patch = honest("a plain fix", "proven", fix(files))
    report = await assert_verdict(shared_project(tmp_path_factory, files), patch)
    assert not report.still_failing
