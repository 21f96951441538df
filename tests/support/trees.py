"""Trees that exist only in memory, for planning without git or a container."""

import hashlib
import json

from orchestrator.config.security import ProvisioningSettings
from orchestrator.environments.plans.planning import plan_project


class MemoryTree:
    def __init__(self, files):
        self._files = {
            path: content if isinstance(content, bytes) else content.encode()
            for path, content in files.items()
            if content is not None
        }
        self.paths = tuple(self._files)
        self.id = hashlib.sha256(repr(self._files).encode()).hexdigest()

    def read(self, path):
        return self._files.get(path)

    def read_each(self, paths):
        return ((path, self._files[path]) for path in paths if path in self._files)


def project_plan(
    files,
    patch=None,
    *,
    version=None,
    scope=("",),
    dotenv=None,
    repairs=(),
    gives_new_set_up=False,
    **settings,
):
    return plan_project(
        MemoryTree(files),
        MemoryTree({**files, **(patch or {})}),
        ProvisioningSettings.model_validate(settings),
        version=version,
        scope=scope,
        dotenv=dotenv or {},
        repairs=repairs,
        gives_new_set_up=gives_new_set_up,
    )


def plan(files, patch=None, **options):
    (part,) = project_plan(files, patch, **options).parts
    return part.plan


def python_install_spec(files, patch=None):
    """What the Python install is asked for."""
    return json.loads(plan(files, patch).install.files[".expert-council-install.json"])
