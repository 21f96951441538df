"""The services and variables that a patch adds, removes or sets up otherwise. Pure.

A patch is tested with the base's. If it fails there, it may need its new table, cache or setting,
so it is tested again with its own. Those alone may turn a test green, so it then needs a review.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from orchestrator.environments.ci.setup import CiSetup
from orchestrator.environments.services.addresses import pointing_to
from orchestrator.environments.services.compose import Compose
from orchestrator.environments.services.service import KINDS, Service
from orchestrator.environments.variables import (
    MAY_LEAVE_OUT_TESTS,
    NEVER_GUESSED,
    for_the_sandbox,
    is_on,
)
from orchestrator.toolchains.folders import TreeFolder, decode
from orchestrator.toolchains.source_files import is_code
from orchestrator.workspace.withholding.stand_ins import ANY_SECRET_KEY

_MAY_BE_FOR_TESTS = re.compile(r"(?<!la)test|(?<![a-z])(specs?|e2e)(?![a-z])|^\.", re.IGNORECASE)
"""Found in a path."""
_CHOOSES_CODE = re.compile(r"^PYTHONPATH$|_(MODULE|SETTINGS|CONFIGURATION)$")
_MOST_FILES = 200


@dataclass(frozen=True, slots=True)
class SetUpFiles:
    """What the files of one tree say."""

    ci: CiSetup
    compose: Compose
    own_env: Mapping[str, str]
    """That of `.expert-council.yaml`."""
    new_words_in_code: Collection[str] = ()
    """In capitals, those that a patch brings into source files whose names suggest no test."""

    @property
    def _for_tests(self) -> dict[str, str]:
        secrets = dict.fromkeys(self.ci.withheld, ANY_SECRET_KEY)
        return {**secrets, **self.ci.env, **self.own_env}

    def new_variables_in(self, patched: "SetUpFiles") -> dict[str, str]:
        in_compose = {} if patched.ci.describes_environment else patched.compose.env
        new = {
            **_changed(self.compose.env, in_compose),
            **_changed(self._for_tests, patched._for_tests),
        }
        return {
            name: value
            for name, value in for_the_sandbox(new).items()
            if name not in self.own_env and not _CHOOSES_CODE.search(name.upper())
            # UPDATE_INTERVAL is a setting of the code that reads it, and no switch for tests.
            if name.upper() in patched.new_words_in_code or not _may_steer_tests(name, value)
        }

    def new_in(self, patched: "SetUpFiles") -> list[Service]:
        """Those that the patch adds, or that differ from the base's in any way."""
        old = {*self.ci.services, *self.compose.services}
        return [s for s in (*patched.ci.services, *patched.compose.services) if s not in old]

    def replaced_in(self, patched: "SetUpFiles") -> list[Service]:
        """Those that the patch removes, or that would run otherwise."""
        pairs = ((self.ci, patched.ci), (self.compose, patched.compose))
        return [
            service
            for before, after in pairs
            for service in before.services
            if not any(_can_replace(other, service) for other in after.services)
        ]

    def with_set_up_of(self, patched: "SetUpFiles") -> "SetUpFiles":
        """Its versions and variables count, beside the old names. It decides nothing else."""
        new = self.new_in(patched)
        addresses = pointing_to(new, for_the_sandbox(patched.ci.env))
        ci = replace(
            self.ci,
            services=(*patched.ci.services, *self.ci.services),
            env={**self.ci.env, **addresses, **self.new_variables_in(patched)},
        )
        compose = replace(
            self.compose,
            services=(*patched.compose.services, *self.compose.services),
            env={**self.compose.env, **pointing_to(new, for_the_sandbox(patched.compose.env))},
        )
        return SetUpFiles(ci, compose, self.own_env)


def words_in_code(top: TreeFolder, changed: Iterable[str]) -> frozenset[str]:
    """Only those with an underscore, since a word such as `update` stands in any code."""
    paths = [path for path in changed if is_code(path) and not _MAY_BE_FOR_TESTS.search(path)]
    text = " ".join(decode(content) for _, content in top.read_each(paths[:_MOST_FILES]))
    return frozenset(word for word in re.findall(r"\w+", text.upper()) if "_" in word)


def titles_of(services: Iterable[Service]) -> tuple[str, ...]:
    return tuple(sorted({KINDS[service.kind].title for service in services}))


def _changed(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in new.items() if old.get(name) != value}


def _may_steer_tests(name: str, value: str) -> bool:
    leaves_out = MAY_LEAVE_OUT_TESTS.search(name.upper()) and is_on(value)
    return bool(leaves_out or NEVER_GUESSED.search(name.upper()))


def _can_replace(new: Service, old: Service) -> bool:
    """Further names, ports and logins take nothing away."""
    has_all = {*old.hosts, *old.ports, *old.accounts} <= {*new.hosts, *new.ports, *new.accounts}
    return has_all and _set_up(new) == _set_up(old)


def _set_up(s: Service) -> tuple[object, ...]:
    options = s.extensions, s.replica_set, s.sorts_by_bytes, s.settings
    return s.kind, s.offered_version, options, s.init_scripts
