"""The services that a patch adds, removes or sets up otherwise. Pure.

Its tests get the new set-up beside the old. Without that, a right patch that needs a new table or
a new cache would fail. Since the set-up alone may then turn a test green, it needs a review.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from orchestrator.environments.ci.setup import CiSetup
from orchestrator.environments.services.addresses import points_to_a_service
from orchestrator.environments.services.compose import Compose
from orchestrator.environments.services.service import KINDS, Service


@dataclass(frozen=True, slots=True)
class ServiceFiles:
    """What the files of one tree say."""

    ci: CiSetup
    compose: Compose

    @property
    def services(self) -> set[Service]:
        return {*self.ci.services, *self.compose.services}

    def changed_by(self, patched: "ServiceFiles") -> tuple[str, ...]:
        """The titles of the services that differ."""
        differing = self.services ^ patched.services
        return tuple(sorted({KINDS[service.kind].title for service in differing}))

    def with_services_of(self, patched: "ServiceFiles") -> "ServiceFiles":
        """The patch's come first, so that their versions count. It decides nothing else."""
        if not (new := list(patched.services - self.services)):
            return self
        ci = replace(
            self.ci,
            services=(*patched.ci.services, *self.ci.services),
            env=_pointing_to(new, patched.ci.env) | dict(self.ci.env),
        )
        compose = replace(
            self.compose,
            services=(*patched.compose.services, *self.compose.services),
            env=_pointing_to(new, patched.compose.env) | dict(self.compose.env),
        )
        return ServiceFiles(ci, compose)


def _pointing_to(services: Sequence[Service], env: Mapping[str, str]) -> dict[str, str]:
    return {name: v for name, v in env.items() if points_to_a_service(name, v, services)}
