"""Commands that judge a change that no expert made."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from orchestrator.cli.acceptance_files import read_acceptance_files
from orchestrator.cli.options import DEFAULTS, Common, with_services
from orchestrator.cli.views.change import annotations, markdown
from orchestrator.cli.views.page_link import link_to_page
from orchestrator.cli.views.result import show_change
from orchestrator.cli.views.terminal import console, print_json
from orchestrator.config.paths import absolute
from orchestrator.council.changes.reading import ChangeToJudge
from orchestrator.council.services import Services
from orchestrator.domain.changes import GateCall, GateResult
from orchestrator.domain.errors import UsageError
from orchestrator.domain.results import Status
from orchestrator.domain.wire import Json, parse
from orchestrator.support.threads import off_loop
from orchestrator.workspace.changes.patch_files import read_patch, read_patch_file

_Minimum = Literal["unverified", "no-regression", "self-tested", "proven"]


@Parameter(name="*")
@dataclass(frozen=True)
class ChangeFlags:
    """The flags that `gate` and `review` share."""

    against: Annotated[
        str | None,
        Parameter(help="Compare with where the change left this ref; by default, HEAD."),
    ] = None
    head: Annotated[str | None, Parameter(help="Judge this ref, not the working files.")] = None
    patch: Annotated[
        str | None,
        Parameter(help="Judge this patch file, or `-` for stdin.", allow_leading_hyphen=True),
    ] = None
    workspace: Annotated[str | None, Parameter(help="The project, or a folder in it.")] = None
    accept: Annotated[str | None, Parameter(help="A command that must pass with it.")] = None
    accept_file: Annotated[
        list[str] | None, Parameter(help="PATH=SOURCE: the gate puts the file SOURCE at PATH.")
    ] = None
    must_pass: Annotated[list[str] | None, Parameter(help="A test that must pass.")] = None
    may_change: Annotated[
        list[str] | None, Parameter(help="The id or glob of a test that is meant to change.")
    ] = None
    allow: Annotated[list[str] | None, Parameter(help="A glob of paths that may change.")] = None
    min_verdict: Annotated[
        _Minimum | None,
        Parameter(help="The lowest verdict that passes; by default, no-regression."),
    ] = None
    markdown: Annotated[bool, Parameter(help="Print Markdown, for a pull request.")] = False

    def call(self, common: Common) -> GateCall:
        if self.markdown and common.json:
            raise UsageError("Both --markdown and --json were given; give one.")
        return parse(
            GateCall,
            {
                "against": self.against,
                "head": self.head,
                "workspace": self.workspace,
                "acceptance_command": self.accept,
                "acceptance_files": read_acceptance_files(self.accept_file or ()),
                "must_pass": self.must_pass,
                "may_change_tests": self.may_change,
                "allowed_paths": self.allow,
                "min_verdict": self.min_verdict,
            },
        )

    async def read(self, services: Services, call: GateCall, common: Common) -> ChangeToJudge:
        patch = None
        if self.patch == "-":
            patch = await off_loop(read_patch, sys.stdin.buffer)
        elif self.patch is not None:
            patch = await off_loop(read_patch_file, absolute(self.patch))
        return await services.judge.read(call, common.caller, patch)


NO_FLAGS = ChangeFlags()


def gate(*, flags: ChangeFlags = NO_FLAGS, github: bool = False, common: Common = DEFAULTS) -> int:
    """Test your own change in a container, and give a verdict. Needs no model and no key.

    By default the change is your working files against HEAD. Exits 1 unless it passes.

    Example: `expert-council gate --against main`

    Parameters
    ----------
    github
        In a GitHub workflow: write the job's summary, annotations and the step's outputs.
    """
    if github and (common.json or flags.markdown):
        raise UsageError("--github prints annotations; leave out --json and --markdown.")
    call = flags.call(common)

    async def judge(services: Services) -> tuple[str, GateResult]:
        await services.cleanup.tidy()
        change = await flags.read(services, call, common)
        execution_id, result = await services.judge.judge(change, call, common.caller)
        link_to_page(services.paths, execution_id)
        return execution_id, result

    execution_id, result = with_services(common.load(), judge)
    if github:
        _report_to_github(result)
    elif common.json:
        print_json(as_json(execution_id, result))
    elif flags.markdown:
        print(markdown(result), end="")
    else:
        show_change(console(), execution_id, result)
    return int(result.status is not Status.SUCCESS)


def as_json(execution_id: str, result: GateResult) -> Json:
    return {"executionId": execution_id, "gate": None, **result.to_json()}


def _report_to_github(result: GateResult) -> None:
    """Nothing else is printed, since the runner obeys commands in any line that a test wrote."""
    verdict = result.gate.verdict if result.gate else "no-change"
    outputs = f"verdict={verdict}\n"
    outputs += f"advice={result.gate.advice}\n" if result.gate and result.gate.advice else ""
    written = {"GITHUB_STEP_SUMMARY": markdown(result), "GITHUB_OUTPUT": outputs}
    for variable, content in written.items():
        if path := os.environ.get(variable):
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(content)
    print(*annotations(result, result.gate) if result.gate else ["Nothing changed."], sep="\n")
