"""An expert's question as a person reads it, and what they type as its answer."""

from collections.abc import Iterator

from rich.console import RenderableType, group

from orchestrator.cli.views.terminal import labelled, short_id, text
from orchestrator.domain.errors import UsageError
from orchestrator.domain.interactions import Answer, PendingInteraction, ToolQuestion
from orchestrator.domain.wire import parse

_SCOPES = ("once", "persistent", "reject")


@group()
def question_view(execution_id: str, pending: PendingInteraction) -> Iterator[RenderableType]:
    question = pending.request
    if isinstance(question, ToolQuestion):
        yield text(f"The expert asks for {question.tool}: {question.reason}", "bold yellow")
        options = list(_SCOPES)
    else:
        yield text(f"The expert asks: {question.question}", "bold yellow")
        if question.context:
            yield text(question.context, "dim")
        options = [": ".join(filter(None, (o.label, o.description))) for o in question.options]
    if options:
        yield labelled([(f"  {n}.", text(o)) for n, o in enumerate(options, 1)], gap=1)
    if not isinstance(question, ToolQuestion) and question.allow_other:
        yield text("  or your own words", "dim")
    yield text(f"From any terminal: expert-council respond {short_id(execution_id)} 1", "dim")


def answer_from(pending: PendingInteraction, typed: str) -> Answer:
    """An option's label or number, or anything else as the person's own words."""
    question = pending.request
    is_tool = isinstance(question, ToolQuestion)
    labels = _SCOPES if isinstance(question, ToolQuestion) else [o.label for o in question.options]
    known = {str(number): label for number, label in enumerate(labels, 1)}
    known |= {label.casefold(): label for label in labels}
    if label := known.get(typed.casefold()):
        return parse(Answer, {"kind": question.kind, "scope" if is_tool else "choice": label})
    if labels and not is_tool and typed.isdigit() and len(typed) == 1:
        raise UsageError(f"There is no option {typed}; if you mean the number, add a word to it.")
    if is_tool or not typed:
        raise UsageError(f"That is not an option; give a number from 1 to {len(labels)}.")
    return parse(Answer, {"kind": question.kind, "other_text": typed})
