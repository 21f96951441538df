"""Writing down what was inferred about a project, as its `.expert-council.yaml`."""

from collections.abc import Collection, Sequence
from pathlib import Path

import yaml

from orchestrator.config.documents import parse_document, read_document, save
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.wire import Json
from orchestrator.environments.environment import Environment
from orchestrator.environments.plans.project_file import NAMES
from orchestrator.environments.repairs.repair import RepairKind
from orchestrator.environments.services.service import Account, Service


def inferred_keys(environment: Environment, failed_steps: Collection[str]) -> Json:
    """But for the CI's packages, which Debian may lack, and values that may be a person's own.

    Those are inferred again on each run.
    """
    plan = environment.project_plan

    def added(kind: RepairKind) -> list[str]:
        lasting = (repair for repair in environment.repairs if not repair.hides_a_fault)
        return sorted({repair.name for repair in lasting if repair.kind is kind})

    keys: Json = {
        **({} if plan.image else plan.versions_from_ci),
        "packages": added(RepairKind.SYSTEM_PACKAGE),
        "writable": added(RepairKind.WRITABLE) + added(RepairKind.LINKS),
        "python_packages": added(RepairKind.PYTHON_PACKAGE),
        "python_packages_as_of": next(iter(added(RepairKind.PYTHON_DATE)), None),
        "services": [_entry(service, plan.needs.ci.services) for service in environment.services],
    }
    ci = plan.needs.ci
    # A container's command comes from a compose file, and may hold a password.
    if not ci.containers and not any(step.container for step in ci.steps):
        given = {name: value for name, value in ci.env.items() if name in plan.needs.env}
        keys["env"] = {} if ci.env_files else given  # values may be made of that file's
        keys["prepare"] = [step for step in plan.needs.steps if step not in failed_steps]
    return {key: value for key, value in keys.items() if value}


def _entry(service: Service, from_ci: Sequence[Service]) -> Json:
    account = next(iter(service.accounts), Account())
    entry = {
        "name": service.kind,
        "version": service.version,
        "user": account.user,
        "password": any(account in each.accounts for each in from_ci) and account.password,
        "database": account.database,
        "hosts": list(service.hosts),
        "ports": list(service.ports),
        "extensions": list(service.extensions),
    }
    return {key: value for key, value in entry.items() if value}


def write_project_file(root: Path, keys: Json) -> tuple[Path, list[str]]:
    """Adds the keys that the file lacks, below what it holds. Gives it, and those keys. Blocks."""
    path = next((root / name for name in NAMES if (root / name).exists()), root / NAMES[0])
    if path.is_symlink():
        raise ConfigError(f"{path} is a link, which is not read; make it a file.")
    old, known = (path.read_bytes(), read_document(path)) if path.exists() else (b"", {})
    spelled = {key.replace("_", "").lower() for key in known}
    new = {key: value for key, value in keys.items() if key.replace("_", "") not in spelled}
    if not new:
        return path, []
    addition = yaml.safe_dump(new, sort_keys=False, allow_unicode=True, width=100)
    addition = addition if old.endswith(b"\n") or not old else f"\n{addition}"
    content = old + addition.replace("\n", "\r\n" if b"\r\n" in old else "\n").encode()
    try:
        is_whole = parse_document(content, str(path)).keys() == {*known, *new}
    except ConfigError:
        is_whole = False
    if not is_whole:  # such as a file in braces, or in UTF-16
        raise ConfigError(
            f"Nothing can be added to the end of {path}; add this by hand:\n{addition}"
        )
    save(path, content)
    return path, list(new)
