"""An event as one line, or laid out like a coding agent's own transcript."""

from rich.console import Console
from rich.text import Text

from orchestrator.cli.views.terminal import duration, line, state, text
from orchestrator.domain.events import EventKind, RecordedEvent
from orchestrator.domain.executions import ExecutionKind
from orchestrator.support.text import clamp, one_line, printable

_HEADER, _BODY = "bold grey93 on grey27", "grey82 on grey15"


def plain(event: RecordedEvent, max_chars: int) -> Text:
    who = " ".join(
        filter(None, (event.role, event.model, f"#{event.attempt}" if event.attempt != 1 else None))
    )
    return Text(" ").join([line(f"{event.t[11:19]} [{who}]", "dim"), _what(event, max_chars)])


def _what(event: RecordedEvent, max_chars: int) -> Text:
    said, tool = one_line(event.text or ""), event.tool or ""
    match event.kind:
        case EventKind.STARTED:
            level = event.reasoning_level
            return line(f"started, reasoning {level}" if level else "started", "bold")
        case EventKind.PHASE:
            return line(f"phase: {event.phase}", "dim")
        case EventKind.THINKING | EventKind.WRITING:
            return line(f"{event.kind}…", "dim")
        case EventKind.TOOL_STARTED:
            return line(f"{tool} {event.args_summary or ''}", "cyan")
        case EventKind.TOOL_FINISHED:
            return line(f"{tool} ok", "dim") if event.ok else line(f"{tool} failed", "red")
        case EventKind.TOOL_OUTPUT:
            return line(f"{tool} returned: {clamp(said, max_chars)}", "dim")
        case EventKind.ASSISTANT_TEXT:
            return line(f"{'thinks' if event.reasoning else 'says'}: {said}")
        case EventKind.ATTENTION:
            counts = (
                event.tool_calls and f" ({event.tool_errors} of {event.tool_calls} calls failed)"
            )
            return line(f"attention {event.code}: {said}{counts or ''}", "yellow")
        case (
            EventKind.INTERACTION_OPENED
            | EventKind.INTERACTION_ANSWERED
            | EventKind.STREAM_TRUNCATED
        ):
            return line(f"{event.kind.replace('_', ' ')}: {said}", "yellow")
    is_last = event.kind == EventKind.DELEGATION_FINAL
    kind = event.role if event.role in list(ExecutionKind) else ExecutionKind.DELEGATION
    took = None if event.duration_ms is None else duration(event.duration_ms)
    details = ", ".join(filter(None, (said, event.failure_type, took)))
    parts = [
        line(f"{kind} finished:" if is_last else f"attempt {event.kind}:", "bold"),
        state(event.status),
        line(f"({details})" if details else "", "dim"),
    ]
    return Text(" ").join(part for part in parts if part)


class Panels:
    """Narration as prose, and each recorded tool output as a shaded block under its call."""

    def __init__(self, console: Console, max_lines: int, max_chars: int) -> None:
        self._console, self._max_lines, self._max_chars = console, max_lines, max_chars

    def show(self, event: RecordedEvent) -> None:
        match event.kind:
            case EventKind.ASSISTANT_TEXT:
                said = ("thinks: " if event.reasoning else "") + (event.text or "").strip()
                self._console.print(text(said, "dim italic" if event.reasoning else ""))
            case EventKind.TOOL_STARTED:
                self._console.print(line(f"$ {event.tool} {event.args_summary or ''}", "dim"))
            case EventKind.TOOL_OUTPUT:
                self._block(event)
            case EventKind.TOOL_FINISHED if event.ok:
                pass
            case EventKind.STARTED:
                self._console.print(plain(event, self._max_chars), no_wrap=False, overflow="fold")
            case _:
                self._console.print(_what(event, self._max_chars), no_wrap=False, overflow="fold")

    def _block(self, event: RecordedEvent) -> None:
        rows = printable(event.text or "").rstrip("\n").split("\n")
        hidden = [
            f"line {event.line} of the stream" if event.line else "",
            f"{len(rows) - self._max_lines} lines hidden" if len(rows) > self._max_lines else "",
            f"{event.omitted_bytes} bytes not recorded" if event.omitted_bytes else "",
        ]
        self._band(f"{one_line(event.tool or '')} ({', '.join(filter(None, hidden))})", _HEADER)
        for row in rows[-self._max_lines :]:
            self._band(clamp(row.expandtabs(4), self._max_chars), _BODY)
        self._console.print()

    def _band(self, content: str, style: str) -> None:
        band = Text(f" {content}", style)
        band.truncate(
            min(self._console.width, 400), overflow="ellipsis", pad=self._console.is_terminal
        )
        self._console.print(band, no_wrap=True)
