"""Choosing models at a prompt."""

from collections.abc import Sequence

from orchestrator.cli.views.terminal import complain, console, table, text
from orchestrator.council.setup.init import Offer, choose, offers_of
from orchestrator.council.setup.plan_offers import PlanOffer
from orchestrator.domain.errors import UsageError
from orchestrator.providers.discovery import ModelListing

_MOST_SHOWN = 15


def agrees_to(offer: PlanOffer) -> bool:
    program = offer.installation.program
    question = (
        f"Found {offer.path}. Use your {program.plan} plan through it? Tasks then send your code "
        f"to {program.host}, and count against the plan's limits. [y/N]: "
    )
    try:
        return console(stderr=True).input(text(question)).strip().lower() in ("y", "yes")
    except EOFError:
        return False


def ask_for_models(sources: Sequence[ModelListing], *, may_be_none: bool = False) -> list[Offer]:
    out = console(stderr=True)
    shown = [offer for source in sources for offer in _first_of(source)]
    numbered = {str(number): offer for number, offer in enumerate(shown, 1)}
    rows = [
        (number, offer.model.key, offer.model.host, _price(offer))
        for number, offer in numbered.items()
    ]
    out.print(table(("", "MODEL", "HOST", "$ PER MILLION TOKENS IN / OUT"), rows))
    if unseen := len(offers_of(sources)) - len(shown):
        out.print(f"and {unseen} more; type part of a name to search.")
    if may_be_none:
        out.print("Type `none` to work on your plan alone.")
    suggested = [number for number, offer in numbered.items() if offer.is_suggested]
    while True:
        try:
            typed = out.input(f"Which models? Give numbers or names [{' '.join(suggested)}]: ")
        except EOFError:
            raise UsageError("No model was chosen, so nothing was written; try --model.") from None
        if may_be_none and typed.strip().lower() == "none":
            return []
        try:
            words = typed.replace(",", " ").split() or suggested
            if any(word.isdigit() and word not in numbered for word in words):
                raise UsageError(f"Give numbers from 1 to {len(numbered)}.")
            if chosen := [numbered.get(word) or choose(word, sources) for word in words]:
                return chosen
        except UsageError as error:
            complain(str(error))


def _first_of(source: ModelListing) -> list[Offer]:
    offers = sorted(offers_of([source]), key=lambda offer: offer.model not in source.suggested)
    return offers[: max(_MOST_SHOWN, len(source.suggested))]


def _price(offer: Offer) -> str:
    return f"{offer.price.input:g} / {offer.price.output:g}" if offer.price else "unknown"
