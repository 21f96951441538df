"""The services that a patch adds, removes or sets up otherwise. Pure.

A patch is tested with the base's services. If it fails there, it may need its new table or cache,
so it is tested again with its own. Those alone may turn a test green, so it then needs a review.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from orchestrator.environments.ci.setup import CiSetup
from orchestrator.environments.services.addresses import pointing_to
from orchestrator.environments.services.compose import Compose
from orchestrator.environments.services.service import KINDS, Service
from orchestrator.environments.variables import for_the_sandbox


@dataclass(frozen=True, slots=True)
class ServiceFiles:
    """What the files of one tree say."""

    ci: CiSetup
    compose: Compose

    def new_in(self, patched: "ServiceFiles") -> list[Service]:
        """Those that the patch adds, or that differ from the base's in any way."""
        old = {*self.ci.services, *self.compose.services}
        return [s for s in (*patched.ci.services, *patched.compose.services) if s not in old]

    def replaced_in(self, patched: "ServiceFiles") -> list[Service]:
        """Those that the patch removes, or that would run otherwise."""
        pairs = ((self.ci, patched.ci), (self.compose, patched.compose))
        return [
            service
            for before, after in pairs
            for service in before.services
            if not any(_can_replace(other, service) for other in after.services)
        ]

    def with_services_of(self, patched: "ServiceFiles") -> "ServiceFiles":
        """Its versions and addresses count, beside the old names. It decides nothing else."""
        new = self.new_in(patched)
        ci = replace(
            self.ci,
            services=(*patched.ci.services, *self.ci.services),
            env={**self.ci.env, **pointing_to(new, for_the_sandbox(patched.ci.env))},
        )
        compose = replace(
            self.compose,
            services=(*patched.compose.services, *self.compose.services),
            env={**self.compose.env, **pointing_to(new, for_the_sandbox(patched.compose.env))},
        )
        return ServiceFiles(ci, compose)


def titles_of(services: Iterable[Service]) -> tuple[str, ...]:
    return tuple(sorted({KINDS[service.kind].title for service in services}))


def _can_replace(new: Service, old: Service) -> bool:
    """Further names, ports and logins take nothing away."""
    has_all = {*old.hosts, *old.ports, *old.accounts} <= {*new.hosts, *new.ports, *new.accounts}
    return has_all and _set_up(new) == _set_up(old)


def _set_up(s: Service) -> tuple[object, ...]:
    options = s.extensions, s.replica_set, s.sorts_by_bytes, s.settings
    return s.kind, s.offered_version, options, s.init_scripts
