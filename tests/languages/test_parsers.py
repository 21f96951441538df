"""Each parser gives back what a report was written from, and survives any damage to it."""

import json
from functools import partial
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from orchestrator.domain.test_results import End, Outcome
from orchestrator.toolchains.dotnet import parse_trx
from orchestrator.toolchains.elixir import parse_mix
from orchestrator.toolchains.go import parse_go
from orchestrator.toolchains.jvm import parse_jvm
from orchestrator.toolchains.node.reports import parse_node
from orchestrator.toolchains.php import parse_phpunit
from orchestrator.toolchains.reports import Output, parse_events
from orchestrator.toolchains.ruby import parse_ruby
from orchestrator.toolchains.rust.report import parse_cargo

RESULTS = st.dictionaries(
    st.text("abcé世_", min_size=1, max_size=8),
    st.sampled_from(["passed", "failed", "skipped"]),
    min_size=1,
    max_size=6,
)
quick = settings(max_examples=40, deadline=None, database=None)


def lines(events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events)


def cargo(results):
    said = {"passed": "ok", "failed": "FAILED", "skipped": "ignored, slow"}
    body = "".join(f"test {name} ... {said[outcome]}\n" for name, outcome in results.items())
    head = "     Running unittests src/lib.rs (/t/debug/deps/calc-0f)\n\nrunning 3 tests\n"
    return f"{head}{body}\ntest result: ok.\n"


def go(results):
    events = [{"Action": "start", "Package": "p"}]
    for name, outcome in results.items():
        events += [{"Action": a, "Package": "p", "Test": name} for a in ("run", outcome[:4])]
    red = "failed" in results.values()
    return lines([*events, {"Action": "fail" if red else "pass", "Package": "p"}])


def jest(results):
    tests = [
        {"ancestorTitles": ["", "s"], "title": name, "status": outcome.replace("skipped", "todo")}
        for name, outcome in results.items()
    ]
    return json.dumps({"testResults": [{"name": "/workspace/a.js", "assertionResults": tests}]})


def events(results):
    tests = ({"file": "./a", "name": name, "outcome": each} for name, each in results.items())
    return lines([*tests, {"end": True}])


def junit(results):
    inner = {"passed": "", "failed": "<failure/>", "skipped": "<skipped/>"}
    cases = "".join(
        f'<testcase classname="C" name={quoteattr(name)}>{inner[outcome]}</testcase>'
        for name, outcome in results.items()
    )
    return f"<testsuites><testsuite><testsuite>{cases}</testsuite></testsuite></testsuites>"


def trx(results):
    said = {"passed": "Passed", "failed": "Failed", "skipped": "NotExecuted"}
    cases = "".join(
        f'<UnitTestResult testId="1" testName="C.{name}" outcome="{said[outcome]}"/>'
        for name, outcome in results.items()
    )
    return (
        f'<TestRun xmlns="urn:trx"><Results>{cases}</Results><TestDefinitions><UnitTest id="1">'
        '<TestMethod className="C"/></UnitTest></TestDefinitions></TestRun>'
    )


FORMATS = {
    "cargo": (parse_cargo, cargo, "cargo-test-a/output", "cargo::app/src/lib.rs::"),
    "go": (parse_go, go, "go", "p::"),
    "jest": (parse_node, jest, "1.jest.json", "a.js::s > "),
    "events": (parse_events, events, "1.jsonl", "app/a::"),
    "mix": (parse_mix, events, "1.jsonl", "mix::app/a::"),
    "bun": (parse_node, junit, "bun.xml", "C::"),
    "surefire": (partial(parse_jvm, tool="maven"), junit, "TEST-C.xml", "maven::app::C::"),
    "phpunit": (parse_phpunit, junit, "php.xml", "C::"),
    "trx": (parse_trx, trx, "a.trx", "dotnet::C::"),
}


def read(kind, content, exit_code=0):
    parse, _, file, _ = FORMATS[kind]
    files = {file: content, "cargo-test-a/status": b"" if exit_code else b"0"}
    return parse(Output("app", exit_code, "", files))


def outcomes(report):
    return {test: case.outcome for test, case in report.cases.items()}


@pytest.mark.parametrize("kind", FORMATS)
@seed(1)
@quick
@given(results=RESULTS, ending=st.sampled_from(["\n", "\r\n"]))
def test_a_report_is_read_as_it_was_written(kind, results, ending):
    _, write, _, prefix = FORMATS[kind]
    report = read(kind, write(results).replace("\n", ending).encode())
    assert outcomes(report) == {prefix + name: outcome for name, outcome in results.items()}
    assert report.end is End.COMPLETE


@pytest.mark.parametrize("kind", FORMATS)
@seed(2)
@quick
@given(results=RESULTS, share=st.floats(0, 1))
def test_a_report_cut_short_is_never_complete_with_other_results(kind, results, share):
    content = FORMATS[kind][1](results).encode()
    whole, report = read(kind, content), read(kind, content[: int(len(content) * share)], 137)
    if report and report.end is End.COMPLETE:
        assert outcomes(report).keys() & outcomes(whole).keys() in (set(), outcomes(whole).keys())
    for test, outcome in outcomes(report).items() if report else ():
        assert outcome is not Outcome.PASSED or outcomes(whole).get(test) is Outcome.PASSED


@pytest.mark.parametrize("kind", FORMATS)
@seed(3)
@quick
@given(results=RESULTS, at=st.integers(0, 400), noise=st.binary(max_size=20))
def test_a_damaged_report_still_gives_text_that_can_be_stored(kind, results, at, noise):
    content = FORMATS[kind][1](results).encode()
    report = read(kind, content[:at] + noise + content[at:])
    for test, case in report.cases.items() if report else ():
        assert test.encode() == case.id.encode()


def test_doctests_keep_their_ids_when_lines_move():
    def doctests(*places):
        results = {f"src/lib.rs - Sum<T>::new (line {line})": each for line, each in places}
        text = "   Doc-tests calc\n" + cargo(results).partition("\n")[2]
        return outcomes(read("cargo", text.encode()))

    first = doctests((9, "failed"), (30, "passed"))
    assert first == doctests((100, "passed"), (20, "failed"))
    assert first["cargo::src/lib.rs::doc new[1]"] is Outcome.FAILED


def test_a_child_process_may_print_inside_a_result_line():
    text = cargo({"a": "passed", "b": "passed"}).replace("... ok", "... noise\nok")
    text = text.replace("\ntest result", "\nfailures:\n    b\n\ntest result")
    assert list(outcomes(read("cargo", text.encode())).values()) == ["passed", "failed"]


def test_namesakes_are_numbered_where_cargo_was_not_watched():
    text = cargo({"a": "failed"}) + cargo({"a": "passed"}).replace("calc-0f", "other-1e")
    assert outcomes(parse_cargo(Output("", 0, text, {}))) == {
        "cargo::src/lib.rs::a": "failed",
        "cargo::src/lib.rs#2::a": "passed",
    }


def test_a_harness_of_its_own_that_was_cut_off_has_not_passed():
    report = read("cargo", b"     Running tests/own.rs (/t/own-0f)\n", exit_code=137)
    assert (report.cases, report.end) == ({}, End.CRASHED)


def test_a_rust_binary_that_fails_after_its_last_test_has_crashed():
    text = cargo({"a": "passed"}) + "error: test failed, to rerun pass `--lib`\n"
    assert parse_cargo(Output("", 101, text, {})).end is End.CRASHED


def test_a_go_package_and_its_test_package_may_use_one_name():
    actions = ("run", "fail", "run", "pass")
    twice = lines({"Action": action, "Package": "p", "Test": "TestA"} for action in actions)
    report = read("go", (twice + lines([{"Action": "fail", "Package": "p"}])).encode())
    assert outcomes(report) == {"p::TestA": "failed", "p::TestA#2": "passed"}


def test_a_go_test_that_exits_stands_for_the_tests_after_it():
    started = {"Action": "run", "Package": "p", "Test": "TestA"}
    report = read("go", lines([started, {"Action": "fail", "Package": "p"}]).encode())
    assert report.find("p::TestB").group


def test_each_go_package_has_its_own_compile_error():
    said = []
    for name in "pq":
        for text in (f"# {name}\n", f"{name}.go:1:1: wrong\n"):
            said.append({"Action": "build-output", "ImportPath": name, "Output": text})
        said.append({"Action": "fail", "Package": name, "FailedBuild": name})
    assert read("go", lines(said).encode()).cases["q"].detail == "q.go:1:1: wrong\n"


def test_jvm_modules_and_display_names_may_repeat():
    twice = junit({"a": "passed", "b": "failed"}).replace('name="b"', 'name="a"').encode()
    files = {f"{module}build/test-results/test/TEST-C.xml": twice for module in ("", "core/")}
    assert outcomes(parse_jvm(Output("", 1, "", files), tool="gradle")) == {
        "gradle::C::a": "passed",
        "gradle::C::a[2]": "failed",
        "gradle::core::C::a": "passed",
        "gradle::core::C::a[2]": "failed",
    }


@pytest.mark.parametrize(
    "line",
    [
        "[ERROR] There was an error in the forked process",
        "[ERROR] There was a timeout in the fork",
        "[INFO] core ........................ SKIPPED",
    ],
)
def test_what_maven_only_prints_is_not_lost(line):
    files = {"TEST-C.xml": junit({"a": "passed"}).encode(), "output": line.encode()}
    assert parse_jvm(Output("", 0, "", files), tool="maven").end is End.CRASHED


@pytest.mark.parametrize("order", [1, -1])
def test_specs_with_one_description_are_numbered_by_their_place(order):
    specs = [
        {"file": "a", "name": "x", "place": "a[1:9]", "outcome": "failed"},
        {"file": "a", "name": "x", "place": "a[1:10]", "outcome": "passed"},
    ]
    report = parse_ruby(Output("", 1, "", {"1.jsonl": lines(specs[::order]).encode()}))
    assert outcomes(report) == {"a::x": "failed", "a::x[2]": "passed"}


def test_dotnet_projects_and_frameworks_may_repeat_a_name():
    def built(place, outcome):
        assembly = f'className="C" codeBase="/workspace/{place}/T.dll"'
        return trx({"a": outcome}).replace('className="C"', assembly).encode()

    files = {
        "1.trx": built("one/bin/net9.0", "passed"),
        "2.trx": built("one/bin/net8.0", "failed"),
        "3.trx": built("two/bin/net8.0", "passed"),
    }
    assert outcomes(parse_trx(Output("", 1, "", files))) == {
        "dotnet::one::C::a": "failed",
        "dotnet::one::C::a[2]": "passed",
        "dotnet::two::C::a": "passed",
    }


def test_a_go_panic_stands_for_the_tests_after_it():
    panic = {"Action": "output", "Package": "p", "Test": "TestA", "Output": "panic: no\n"}
    report = read("go", (lines([panic]) + go({"TestA": "failed"})).encode())
    assert report.find("p::TestB").outcome is Outcome.ERROR
    assert read("go", go({"TestA": "failed"}).encode()).find("p::TestB") is None


def test_a_file_that_jest_cannot_load_stands_for_its_tests():
    result = {"name": "/workspace/a.js", "status": "failed", "message": "\x1b[31mSyntaxError"}
    report = read("jest", json.dumps({"testResults": [result]}).encode())
    assert report.find("a.js::adds").detail == "SyntaxError"
