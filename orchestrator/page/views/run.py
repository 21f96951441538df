"""All that the page of one run shows."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from orchestrator.council.services import Services
from orchestrator.domain.events import EventKind, RecordedEvent
from orchestrator.domain.executions import Execution
from orchestrator.domain.results import AttemptSummary
from orchestrator.page.diffs.marking import MOST_LINES, MarkedDiff, mark_patch
from orchestrator.page.rendering import render
from orchestrator.page.views.listing import Summary, summarise
from orchestrator.page.views.test_runs import TestRuns, read_test_runs
from orchestrator.page.views.timeline import Entry, timeline
from orchestrator.providers.masks import Masks
from orchestrator.store.execution_files import PATCH, attempt_patch
from orchestrator.store.samples import Samples
from orchestrator.store.streams import stream_path

Hide = Callable[[str], str]

_TRANSCRIPT_KINDS = (EventKind.ASSISTANT_TEXT, EventKind.TOOL_OUTPUT, EventKind.STREAM_TRUNCATED)


@dataclass(frozen=True, slots=True)
class Rival:
    """The patch of one of several attempts."""

    attempt: AttemptSummary
    diff: MarkedDiff
    is_chosen: bool
    cost_usd: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class RunView:
    """One run, with its files read."""

    summary: Summary
    parent: Summary | None
    reviews: list[Summary]
    follow_ups: list[Summary]
    diff: MarkedDiff | None
    tests: TestRuns | None
    rivals: list[Rival]
    timeline: list[Entry]
    transcript: list[RecordedEvent]
    """Empty unless the settings had its content recorded."""
    last_said: str | None

    @property
    def lacks_colours(self) -> bool:
        diffs = [self.diff, *(rival.diff for rival in self.rivals)]
        return any(diff.lacks_colours for diff in diffs if diff)


def read_run(
    services: Services,
    execution: Execution,
    most_coloured: int = MOST_LINES,
    hide: Hide | None = None,
) -> RunView:
    """`hide` masks what its files hold; by default, only the providers' keys."""
    hide = hide or services.redact
    summary = summarise(services, execution)
    execution, gate = summary.execution, summary.gate
    parent = services.executions.get(execution.based_on) if execution.based_on else None
    later = [summarise(services, each) for each in services.executions.based_on(execution.id)]
    costs = Samples(services.database).costs_of(execution.id)
    patch = _read(hide, patch_file(services, execution))
    shown = services.settings.security.observability
    may_quote = shown.expert_window != "off" and shown.stream_to_host
    rivals = [
        Rival(
            attempt,
            mark_patch(text, gate if is_chosen else None, most_coloured // 4),
            is_chosen,
            costs.get((attempt.attempt, attempt.model)),
        )
        for attempt, text, is_chosen in _patches_of_attempts(services, execution, patch, hide)
    ]
    return RunView(
        summary=summary,
        parent=summarise(services, parent) if parent else None,
        reviews=[each for each in later if _judges(each.execution)],
        follow_ups=[each for each in later if not _judges(each.execution)],
        diff=mark_patch(patch, gate, most_coloured) if patch else None,
        tests=read_test_runs(gate, _read(hide, gate.log_path) or "") if gate else None,
        rivals=rivals if len(rivals) > 1 else [],
        timeline=timeline(execution, services.executions.events(execution.id), costs),
        transcript=list(_transcript(services, execution, hide)),
        last_said=execution.progress.last_assistant_text if may_quote else None,
    )


def as_one_file(services: Services, execution: Execution) -> str:
    """A page that needs no server, and holds no address or secret of one."""
    masks = Masks()
    view = read_run(services, execution, hide=lambda text: masks.hide(services.redact(text)))
    gate = view.summary.gate
    # The output quotes them, and a file in the project would be shown to the next expert.
    if gate and _has_hidden_tests(services, execution):
        view = replace(view, tests=read_test_runs(gate, ""))
    return render("run.html", home=None, view=view, outcome=None)


def patch_file(services: Services, execution: Execution) -> Path | None:
    result, file = execution.patch_result, services.files.folder(execution.id) / PATCH
    return (
        file if result and result.patch_path and not execution.cleaned and file.exists() else None
    )


def _judges(execution: Execution) -> bool:
    return execution.role is not None and execution.role.judges


def _has_hidden_tests(services: Services, execution: Execution) -> bool:
    with suppress(OSError):
        return bool(services.files.load_assignment(execution.id).acceptance_files)
    return False


def _read(hide: Hide, path: Path | str | None) -> str | None:
    """None if it is gone."""
    with suppress(OSError):
        if path:
            return hide(Path(path).read_bytes().decode(errors="surrogateescape"))
    return None


def _patches_of_attempts(
    services: Services, execution: Execution, chosen_patch: str | None, hide: Hide
) -> Iterator[tuple[AttemptSummary, str, bool]]:
    """With whether it is the one that was handed over."""
    result, folder = execution.expert_result, services.files.folder(execution.id)
    history = result.execution_metadata.attempt_history or () if result else ()
    if not (result and chosen_patch and len(history) > 1):
        return
    numbers, is_chosen_found = Counter(each.attempt for each in history), False
    for attempt in history:
        own = attempt_patch(attempt.attempt, execution.patched_tree or "")
        could_be_chosen = attempt.model == result.model and (folder / own).exists()
        if attempt.rival_patch:
            files = [folder / attempt.rival_patch]
        elif could_be_chosen and not is_chosen_found:
            is_chosen_found = True
            yield attempt, chosen_patch, True
            continue
        else:  # an older result names no file, and only a number tells whose it is
            pattern = attempt_patch(attempt.attempt, "*")
            files = list(folder.glob(pattern)) if numbers[attempt.attempt] == 1 else []
        if len(files) == 1 and (text := _read(hide, files[0])):
            yield attempt, text, False


def _transcript(services: Services, execution: Execution, hide: Hide) -> Iterator[RecordedEvent]:
    stream = _read(hide, stream_path(services.paths.streams, execution.id))
    for line in (stream or "").splitlines():
        with suppress(ValidationError):  # its last line may be half written
            event = RecordedEvent.model_validate_json(line)
            if event.kind in _TRANSCRIPT_KINDS or event.args_summary:
                yield event
