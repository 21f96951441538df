"""What is known of an error besides its message."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.environments.repairs.settings_files import ProjectSettings
from orchestrator.environments.services.service import Service


@dataclass(frozen=True, slots=True, kw_only=True)
class Situation:
    """What is known of the project in which an error arose."""

    root: str = ""
    manage_script: str = "manage.py"
    """Django's, from `root`."""
    migration: str | None = None
    """The command that makes its database's tables, from the repository's root."""
    asset_build: str | None = None
    """The command that builds its scripts and styles for the browser, likewise."""
    uninstalled_node_project: str | None = None
    """The title of one in the repository whose install has failed."""
    server: str | None = None
    """The command that its CI leaves running beside the tests, likewise."""
    python: str = ""
    """The version that the tests ran on, such as `3.11`."""
    declared: Mapping[str, str] = field(default_factory=dict)
    """Each requirement that the project declares for any purpose, by its package's name."""
    pins: tuple[str, ...] = ()
    """The lines of its lockfile and constraints."""
    left_out: frozenset[str] = frozenset()
    """The names, or else the addresses, of the packages that could not be installed."""
    installed: frozenset[str] = frozenset()
    """The names of the packages that its install asks for, with those of repairs."""
    services: tuple[Service, ...] = ()
    given: frozenset[str] = frozenset()
    """The names of the variables that the tests were given."""
    inferred: Mapping[str, str] = field(default_factory=dict)
    """Those of them, with their values, that neither the user has set nor a test has missed."""
    values: Mapping[str, str] = field(default_factory=dict)
    """Variables that a file of the project sets somewhere, and that the tests were not given."""
    settings: ProjectSettings = field(default_factory=ProjectSettings)
    withheld: frozenset[str] = frozenset()
    """Variables that the project's CI takes from its secrets."""
    secret_files: frozenset[str] = frozenset()
    """Files of the project that no sandbox gets."""
    has_custom_image: bool = False
    mostly_fails: bool = False
    """Whether the suite in which the error arose does."""
    is_own_module: Callable[[str], bool] = lambda _: False
    defines: Callable[[str], bool] = lambda _: False
    """Whether its Python code has a class or a function of that name."""
    prefix_of_class: Callable[[str], str] = lambda _: ""
    """For a class of Pydantic's settings, what the names of its variables begin with."""
    folder_of_module: Callable[[str], str | None] = lambda _: None
    """The folder, from `root`, that the project itself is known to import a module from."""
    has_path: Callable[[str], bool] = lambda _: False
    """Whether the project has that file or folder, from `root`."""
    files_named: Callable[[str], Sequence[str]] = lambda _: ()
    """The project's files of that name, in any folder."""
    is_ignored: Callable[[str], bool] = lambda _: False
    is_secret: Callable[[str], bool] = lambda _: False
    """Whether a file at that path would be withheld, if there were one."""
    is_left_out_folder: Callable[[str], bool] = lambda _: False
    """Whether git ignores it, or keeps no record of it because it is empty."""
