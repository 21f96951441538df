"""The user's logins to registries, from Docker's configuration. Blocks.

The SDK gives up at the first credential helper that fails, even one of a registry that is not
needed. Here that login is left out, and is named only if the pull or the build then fails.
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from docker import auth
from docker.credentials import Store, StoreError
from docker.errors import DockerException

from orchestrator.domain.wire import Json
from orchestrator.support.text import listing, one_line

if TYPE_CHECKING:
    from docker import APIClient


class Logins:
    """Asks the credential helpers for one pull or build, and remembers which of them failed."""

    def __init__(self) -> None:
        self._config: Any = auth.load_config()
        self._failed: list[str] = []

    def for_image(self, image: str) -> Json:
        """Empty if there is none."""
        return self._for_registry(auth.resolve_repository_name(image)[0])

    def every(self) -> dict[str, Json]:
        """By registry. Only the builder can tell which of them a Dockerfile pulls from."""
        registries = {*self._config.auths, *self._config.cred_helpers}
        if (helper := self._config.creds_store) and self._is_installed(helper):
            with self._asking(helper):
                registries.update(Store(helper).list())  # type: ignore[no-untyped-call]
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
            with self._asking(helper):
                return dict(self._config.resolve_authconfig(registry) or {})
        return {}

    def _is_installed(self, helper: str) -> bool:
        if not (found := shutil.which(f"docker-credential-{helper}")):
            self._failed.append(helper)
        return bool(found)

    @contextmanager
    def _asking(self, helper: str) -> Iterator[None]:
        try:
            yield
        except (DockerException, StoreError, ValueError, LookupError, TypeError):
            self._failed.append(helper)  # not what it printed, which may be half a login


class _Given(auth.AuthConfig):
    @property
    def is_empty(self) -> bool:
        return False  # or the SDK would read the user's configuration again


def build_with(api: "APIClient", logins: Mapping[str, Json]) -> None:
    """Makes these the only ones that `api.build` sends, which has no parameter for that."""
    api._auth_configs = _Given({"auths": dict(logins)})  # type: ignore[attr-defined]
