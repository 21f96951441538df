"""The user's logins to registries, from Docker's configuration. Blocks.

The SDK gives up at the first credential helper that fails, even one of a registry that is not
needed. Here that login is left out, and is named only if the pull or the build then fails.
"""

import shutil
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from docker import auth
from docker.credentials import Store, StoreError
from docker.errors import DockerException

from orchestrator.domain.wire import Json
from orchestrator.support.text import listing, one_line

if TYPE_CHECKING:
    from docker import APIClient

_HELPER_TIMEOUT_S = 30.0
"""Enough to unlock a keyring. The SDK itself would wait for ever."""


class Logins:
    """Asks the credential helpers for one pull or build, and remembers which of them failed."""

    def __init__(self) -> None:
        self._config: Any = auth.load_config()
        self._failed: list[str] = []
        self._stuck: set[str] = set()

    def for_image(self, image: str) -> Json:
        """Empty if there is none."""
        return self._for_registry(auth.resolve_repository_name(image)[0])

    def every(self) -> dict[str, Json]:
        """By registry. Only the builder can tell which of them a Dockerfile pulls from."""
        registries = {*self._config.auths, *self._config.cred_helpers}
        if (helper := self._config.creds_store) and self._is_installed(helper):
            registries.update(self._ask(helper, Store(helper).list))
        found = {registry: self._for_registry(registry) for registry in sorted(registries)}
        logins = {registry: login for registry, login in found.items() if login}
        return {auth.convert_to_hostname(name): login for name, login in logins.items()} | logins

    def hint(self) -> str:
        """A sentence to add to an error, if a helper failed."""
        helpers = [f"docker-credential-{one_line(name)}" for name in dict.fromkeys(self._failed)]
        if not helpers:
            return ""
        return (
            f" No login came from {listing(helpers, 5)}; if one is needed, put that program on "
            "the PATH and log in again."
        )

    def _for_registry(self, registry: str) -> Json:
        helper = self._config.get_credential_store(registry)
        if helper is None or self._is_installed(helper):
            return self._ask(helper, lambda: self._config.resolve_authconfig(registry))
        return {}

    def _is_installed(self, helper: str) -> bool:
        if not (found := shutil.which(f"docker-credential-{helper}")):
            self._failed.append(helper)
        return bool(found)

    def _ask(self, helper: str, question: Callable[[], Json | None]) -> Json:
        answers: list[Json] = []

        def ask() -> None:
            # What a failed helper printed is dropped, since it may be half a login.
            with suppress(DockerException, StoreError, ValueError, LookupError, TypeError):
                answers.append(dict(question() or {}))

        if helper not in self._stuck:
            asking = threading.Thread(target=ask, daemon=True)
            asking.start()
            asking.join(_HELPER_TIMEOUT_S)
            if asking.is_alive():
                self._stuck.add(helper)
        if not answers:
            self._failed.append(helper)
        return answers[0] if answers else {}


class _Given(auth.AuthConfig):
    @property
    def is_empty(self) -> bool:
        return False  # or the SDK would read the user's configuration again


def build_with(api: "APIClient", logins: Mapping[str, Json]) -> None:
    """Makes these the only ones that `api.build` sends, which has no parameter for that."""
    api._auth_configs = _Given({"auths": dict(logins)})  # type: ignore[attr-defined]
