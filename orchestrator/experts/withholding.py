"""Telling the caller what a model was not shown. It names files and kinds, never a value."""

from collections.abc import Iterable, Sequence

from orchestrator.domain.supervision import Tally

_LISTED = 10


def describe_withheld(tallies: Sequence[Tally]) -> list[str]:
    withheld = [f"{path} ({why})" for t in tallies for path, why in t.withheld.copy().items()]
    masked = [what for tally in tallies for what in tally.masked.values()]
    return _sentence("Withheld from the model", withheld) + _sentence(
        "Masked for the model", masked
    )


def _sentence(heading: str, items: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(items))
    more = f" and {len(distinct) - _LISTED} more" if len(distinct) > _LISTED else ""
    return [f"{heading}: {', '.join(distinct[:_LISTED])}{more}."] if distinct else []
