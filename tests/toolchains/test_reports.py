from orchestrator.domain.test_results import End
from orchestrator.toolchains.python.scripts.council_report import DETAIL_LIMIT, last_lines
from orchestrator.toolchains.python.toolchain import parse_pytest
from orchestrator.toolchains.reports import Output, parse_junit

JUNIT = b"""<testsuites><testsuite>
<testcase classname="Calc" name="adds"/>
<testcase classname="Calc" name="halves"><failure message="no">1 != 2</failure></testcase>
<testcase classname="Calc" name="halves"/>
<testcase classname="Calc" name="later"><skipped message="not yet"/></testcase>
</testsuite></testsuites>"""


def test_junit_gives_a_case_for_each_test_and_the_worse_of_two():
    report = parse_junit(Output("", 1, "", {"a.xml": JUNIT}))
    assert {test: (case.outcome, case.detail) for test, case in report.cases.items()} == {
        "Calc::adds": ("passed", ""),
        "Calc::halves": ("failed", "1 != 2"),
        "Calc::later": ("skipped", "not yet"),
    }


def test_a_torn_report_is_a_crash_and_none_is_no_report():
    assert parse_junit(Output("", 0, "", {"a.xml": JUNIT[:60]})).end is End.CRASHED
    assert parse_junit(Output("", 0, "", {"output": b""})) is None


def test_at_a_timeout_the_running_test_is_blamed_only_if_it_took_the_time():
    def cases(started):
        lines = (
            f'{{"event": "open"}}\n{{"event": "start", "id": "t.py::a", "at": {started}}}\n[{{"e'
        )
        output = Output("", 137, "", {"pytest.jsonl": lines.encode()}, 100_000, timed_out=True)
        return list(parse_pytest(output).cases)

    assert (cases(started=2), cases(started=99)) == (["t.py::a"], [])


def test_a_long_traceback_is_cut_between_its_lines():
    line = '  File "/deps/lib/site-packages/shop/orders.py", line 1, in total'
    assert set(last_lines("\n".join([line] * DETAIL_LIMIT)).splitlines()) == {line}
    assert last_lines("first\n" + "x" * 2 * DETAIL_LIMIT + "\nend").endswith("xx\nend")


def test_a_long_message_keeps_its_first_line():
    first = "E   sqlalchemy.exc.ProgrammingError: no such table: items"
    text = (
        f"E   KeyError: 'earlier'\n\n{first}\nE   [SQL: {'name, ' * DETAIL_LIMIT}]\nE   (See more)"
    )

    assert last_lines(text).splitlines()[0] == first
    assert last_lines(f"{'x' * DETAIL_LIMIT}\n{first}").count(first) == 1


def test_an_error_that_was_handled_is_not_brought_back():
    handled = "ImportError: no ujson\n\nDuring handling of the above exception, another occurred:\n"

    assert "ujson" not in last_lines(handled + "  a frame\n" * DETAIL_LIMIT + "shop.DoesNotExist")
