"""An event as one line, or laid out like a coding agent's own transcript."""

from rich.console import Console
from rich.text import Text

from orchestrator.cli.views.terminal import duration, line, state, text
from orchestrator.domain.events import EventKind
from orchestrator.domain.wire import Json
from orchestrator.support.text import clamp, one_line, printable

_HEADER, _BODY = "bold grey93 on grey27", "grey82 on grey15"


def plain(event: Json, max_chars: int) -> Text:
    attempt = event.get("attempt", 1)
    who = " ".join(
        filter(None, (event.get("role"), event.get("model"), attempt != 1 and f"#{attempt}"))
    )
    return Text(" ").join(
        [line(f"{str(event.get('t'))[11:19]} [{who}]", "dim"), _what(event, max_chars)]
    )


def _what(event: Json, max_chars: int) -> Text:
    said, tool = one_line(str(event.get("text", ""))), event.get("tool", "")
    match event.get("kind"):
        case EventKind.STARTED:
            level = event.get("reasoningLevel")
            return line(f"started, reasoning {level}" if level else "started", "bold")
        case EventKind.TOOL_STARTED:
            return line(f"{tool} {event.get('argsSummary', '')}", "cyan")
        case EventKind.TOOL_FINISHED:
            return line(f"{tool} ok", "dim") if event.get("ok") else line(f"{tool} failed", "red")
        case EventKind.TOOL_OUTPUT:
            return line(f"{tool} returned: {clamp(said, max_chars)}", "dim")
        case EventKind.ASSISTANT_TEXT:
            return line(f"{'thinks' if event.get('reasoning') else 'says'}: {said}")
        case EventKind.ATTENTION:
            counts = f"{event.get('toolErrors', 0)} of {event.get('toolCalls', 0)} calls failed"
            return line(f"attention {event.get('code')}: {said} ({counts})", "yellow")
        case (
            EventKind.INTERACTION_OPENED
            | EventKind.INTERACTION_ANSWERED
            | EventKind.STREAM_TRUNCATED as kind
        ):
            return line(f"{kind.replace('_', ' ')}: {said}", "yellow")
        case kind:
            name = (
                "delegation finished" if kind == EventKind.DELEGATION_FINAL else f"attempt {kind}"
            )
            took = duration(event["durationMs"]) if "durationMs" in event else None
            details = ", ".join(map(str, filter(None, (said, event.get("failureType"), took))))
            parts = [
                line(f"{name}:", "bold"),
                state(event.get("status")),
                line(f"({details})" if details else "", "dim"),
            ]
            return Text(" ").join(part for part in parts if part)


class Panels:
    """Narration as prose, and each recorded tool output as a shaded block under its call."""

    def __init__(self, console: Console, max_lines: int, max_chars: int) -> None:
        self._console, self._max_lines, self._max_chars = console, max_lines, max_chars

    def show(self, event: Json) -> None:
        match event.get("kind"):
            case EventKind.ASSISTANT_TEXT:
                thinking = event.get("reasoning")
                said = ("thinks: " if thinking else "") + str(event.get("text", "")).strip()
                self._console.print(text(said, "dim italic" if thinking else ""))
            case EventKind.TOOL_STARTED:
                self._console.print(
                    line(f"$ {event.get('tool')} {event.get('argsSummary', '')}", "dim")
                )
            case EventKind.TOOL_OUTPUT:
                self._block(event)
            case EventKind.TOOL_FINISHED if event.get("ok"):
                pass
            case EventKind.STARTED:
                self._console.print(plain(event, self._max_chars), no_wrap=False, overflow="fold")
            case _:
                self._console.print(_what(event, self._max_chars), no_wrap=False, overflow="fold")

    def _block(self, event: Json) -> None:
        rows = printable(str(event.get("text", ""))).rstrip("\n").split("\n")
        hidden = [
            f"line {event['line']} of the stream" if "line" in event else "",
            f"{len(rows) - self._max_lines} lines hidden" if len(rows) > self._max_lines else "",
            f"{event['omittedBytes']} bytes not recorded" if "omittedBytes" in event else "",
        ]
        self._band(
            f"{one_line(str(event.get('tool')))} ({', '.join(filter(None, hidden))})", _HEADER
        )
        for row in rows[-self._max_lines :]:
            self._band(clamp(row.expandtabs(4), self._max_chars), _BODY)
        self._console.print()

    def _band(self, content: str, style: str) -> None:
        band = Text(f" {content}", style)
        band.truncate(
            min(self._console.width, 400), overflow="ellipsis", pad=self._console.is_terminal
        )
        self._console.print(band, no_wrap=True)
