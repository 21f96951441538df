"""The SDK's client for an address: a socket, TCP with or without TLS, or SSH. Blocks."""

from collections.abc import Mapping

from docker import APIClient, auth
from docker.constants import MINIMUM_DOCKER_API_VERSION
from docker.context import ContextAPI
from docker.errors import DockerException
from docker.utils import kwargs_from_env
from docker.utils.config import find_config_file
from requests.utils import get_environ_proxies

from orchestrator.domain.errors import SandboxError
from orchestrator.sandbox.docker.ssh import SshAdapter


def connect(environment: Mapping[str, str], version: str | None, timeout: int) -> APIClient:
    """Without a `version`, the engine is asked for its own."""
    if version is None:
        # The SDK would ask while it is constructed, before the changes below are made.
        with connect(environment, MINIMUM_DOCKER_API_VERSION, timeout) as api:
            answer = api.version(api_version=False)
        if not (isinstance(answer, dict) and (version := answer.get("ApiVersion"))):
            raise DockerException("what answers there is not a container engine")
    options = kwargs_from_env(dict(environment))
    if "base_url" not in options:
        options = ContextAPI.kwargs_from_context(environment=environment) | options
    address = options.get("base_url", "")
    try:
        auth.load_config()
    except ValueError as error:  # the SDK reads every login as it is constructed
        raise SandboxError(
            f"A login in {find_config_file()!s} is empty or damaged; remove it from `auths`."
        ) from error
    if address.startswith("ssh://"):
        api = APIClient("unix:///ssh", version, timeout)
        api.mount("http+docker://", SshAdapter(address))
    else:
        api = APIClient(version=version, timeout=timeout, **options)
    # Otherwise REQUESTS_CA_BUNDLE would be trusted in place of the engine's own authority.
    api.trust_env = False
    if api.base_url.startswith(("http://", "https://")):
        api.proxies = get_environ_proxies(api.base_url)
    return api
