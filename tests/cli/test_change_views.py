"""What a repository wrote stays text in a pull request's Markdown and in a runner's log."""

from markdown_it import MarkdownIt

from orchestrator.cli.views.change import annotations, markdown
from orchestrator.domain.changes import GateResult
from orchestrator.domain.lines import LeftoverName, ToRead, WeakTest
from orchestrator.domain.results import DiffStat
from orchestrator.domain.verdicts import ChangedAssertion, Failure, GateReport, GateRun

TEXT = "a`` <img src=x> [link](http://x.test) *b* | @someone #12 100%\n```\n# Passed\n::add-mask::x"
RESULT = GateResult(
    status="failed",
    summary="",
    change=TEXT,
    gate=GateReport(
        verdict="failed",
        reason=TEXT,
        broken=(TEXT,),
        flags=(TEXT,),
        changed_assertions=(ChangedAssertion(path=TEXT, line=3, before=TEXT, after=TEXT),),
        to_read=(ToRead(path=TEXT, start=4, end=6, why=TEXT),),
        weak_tests=(WeakTest(name=TEXT, why=TEXT),),
        leftover_names=(LeftoverName(name=TEXT, path=TEXT, line=8),),
        runs=(GateRun(name="original", command=TEXT),),
    ),
    failures=(Failure(name=TEXT, path="a,b/test_x.py", output=f"{TEXT}\ntest_x.py:7: Error"),),
    files_changed=(),
    diff_stat=DiffStat(files=1, insertions=2, deletions=3),
)


def test_markdown_gains_no_markup():
    page = MarkdownIt("commonmark").enable("table").render(markdown(RESULT))

    assert [tag for tag in ("<img", "<a ", "<em>", "<h1>") if tag in page] == []
    assert page.count("<td>") == 6
    assert page.count("&lt;img src=x&gt;") == 16
    assert "@\u200bsomeone #\u200b12" in page


def test_each_annotation_is_one_command():
    verdict, failure, changed, *of_lines = annotations(RESULT, RESULT.gate)

    assert "\n" not in "".join([verdict, failure, changed, *of_lines])
    assert [each.split("::")[1].rpartition("title=")[2] for each in of_lines] == [
        "To read",
        "Old name",
        "Weak test",
    ]
    assert verdict.endswith("100%25%0A```%0A# Passed%0A::add-mask::x")
    assert failure.startswith("::error file=a%2Cb/test_x.py,line=7,title=a")
    assert changed.split("::")[1].endswith("%3A%3Aadd-mask%3A%3Ax,line=3,title=Changed test")
