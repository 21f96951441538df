"""Where a service's programs and data lie, and how a client finds them. Pure."""

from collections.abc import Sequence

from orchestrator.environments.services.service import KINDS, Service

DATA = "/tmp/council/services"
REMOVE_DATA = f"rm -rf {DATA}"
"""Once every service has been killed."""
MYSQL_SOCKET = f"{DATA}/mysql.sock"


def folder_of(service: Service) -> str:
    return f"/services/{service.kind}"


def variables_for(services: Sequence[Service]) -> dict[str, str]:
    """So that a client that is given no address finds the server."""
    folders = [f"{folder_of(each)}/bin" for each in services if not KINDS[each.kind].from_debian]
    env = {"PATH": ":".join(["$PATH", *folders])} if folders else {}
    for service in services:
        if service.protocol == "postgresql":
            env["PGHOST"] = "localhost"
        elif service.protocol == "mysql":
            env["MYSQL_UNIX_PORT"] = MYSQL_SOCKET
    return env
