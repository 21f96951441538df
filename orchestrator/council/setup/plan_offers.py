"""The part of `init` that offers a ChatGPT or Claude plan. None is used unless the user says so."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.config.settings import Settings
from orchestrator.domain.errors import ProviderError, UsageError
from orchestrator.domain.models import ModelSpec
from orchestrator.providers.programs.catalogue import PROGRAMS, Installation
from orchestrator.providers.programs.worker import list_models
from orchestrator.providers.roster import program_installation


@dataclass(frozen=True, slots=True)
class PlanOffer:
    """A program that is installed, and the models on its plan that the user chose."""

    installation: Installation
    path: str
    models: tuple[ModelSpec, ...] = ()

    @property
    def provider(self) -> str:
        return self.installation.program.provider


def installed_programs(environ: Mapping[str, str]) -> list[PlanOffer]:
    """None of them is started."""
    found = []
    for name in PROGRAMS:
        with suppress(ProviderError):
            installation = program_installation(name, Settings(), environ)
            found.append(PlanOffer(installation, installation.locate()))
    return found


def names_a_plan(name: str) -> bool:
    return name.partition("/")[0] in PROGRAMS


async def choose_plans(names: Sequence[str], environ: Mapping[str, str]) -> list[PlanOffer]:
    """Each name is `PROVIDER/MODEL`, or a provider alone for its usual models."""
    chosen: dict[str, PlanOffer] = {}
    for name in names:
        provider, _, model_id = name.partition("/")
        installation = program_installation(provider, Settings(), environ)
        try:
            path = installation.locate()
            models = [installation.model(model_id)] if model_id else await list_models(installation)
        except ProviderError as error:
            raise UsageError(str(error)) from error
        earlier = chosen[provider].models if provider in chosen else ()
        chosen[provider] = PlanOffer(installation, path, tuple(dict.fromkeys([*earlier, *models])))
    return list(chosen.values())


def left_out(installed: Sequence[PlanOffer], chosen: Sequence[PlanOffer]) -> list[str]:
    return [
        f"{offer.path} was left out; to work on your {offer.installation.program.plan} plan, "
        f"add --model {offer.provider}."
        for offer in installed
        if all(each.provider != offer.provider for each in chosen)
    ]
