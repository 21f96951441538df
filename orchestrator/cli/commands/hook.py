"""The command that hosts and git run as their hook. It imports little, so as to answer quickly."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from orchestrator.council.changes.stop_hook import StopHook
from orchestrator.council.changes.turns import Answer, no_verdict
from orchestrator.domain.chat import WORKER_VARIABLE
from orchestrator.hosts.hooks.formats import FORMATS, HookCall, read_call, write_answer


def hook(
    host: str,
    /,
    *,
    config: Annotated[Path | None, Parameter(help="The configuration file.")] = None,
) -> int:
    """Be a host's stop hook, or git's pre-push hook. `install HOST --hook` sets that up.

    Example: `expert-council hook claude-code < event.json`

    Parameters
    ----------
    host
        claude-code, codex, cursor, gemini or git.
    """
    if os.environ.get(WORKER_VARIABLE):  # its work is judged by the delegation that started it
        return 0
    # Nothing here may exit with 2, which a host takes for "send the agent back".
    if host == "git":
        try:
            from orchestrator.cli.pre_push import judge_push
        except Exception as error:  # a broken install must not hold a push back
            print(no_verdict(error), file=sys.stderr)
            return 0
        return judge_push(sys.stdin.buffer.read().decode(errors="replace"), config)
    if host not in FORMATS:
        known = ", ".join([*FORMATS, "git"])
        print(f"error: {host!r} has no hook; give one of {known}.", file=sys.stderr)
        return 1
    form, call = FORMATS[host], None
    try:
        call = read_call(form, sys.stdin.buffer.read(), Path.cwd())
        answers = [
            _answer(call, folder, f"{host} {call.session}", config) for folder in call.folders
        ]
    except Exception as error:
        answers = [Answer(notice=no_verdict(error))]
    answer = Answer(
        send_back="\n\n".join(filter(None, (each.send_back for each in answers))) or None,
        notice=" ".join(filter(None, (each.notice for each in answers))) or None,
    )
    if answer.notice and not form.notice_key:
        print(answer.notice, file=sys.stderr)
    print(json.dumps(write_answer(form, call, answer)))
    return 0


def _answer(call: HookCall, folder: Path, session: str, config: Path | None) -> Answer:
    try:
        follower = StopHook.at(folder, session, config)
        if follower and call.event == "stop":
            return follower.on_stop()
        if follower and call.event == "prompt":
            follower.on_prompt()
    except Exception as error:  # no fault of ours may hold an agent or a prompt back
        return Answer(notice=no_verdict(error))
    return Answer()
