"""Django projects: their settings, and whether Django's own runner or pytest runs their tests."""

import posixpath
import re
from collections.abc import Sequence

from orchestrator.toolchains.folders import TreeFolder, decode, relative, within
from orchestrator.toolchains.python.django_labels import labels_of_apps
from orchestrator.toolchains.python.layout import pytest_settings
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.tasks.task import Task

SETTINGS = "DJANGO_SETTINGS_MODULE"
SETTINGS_FILES = ("*settings*.py", "**/settings/*.py")
CONFIG_FILES = ("config.py", "**/config/*.py")

_NAMED = re.compile(rf"""{SETTINGS}["'](?:,|\] *=)\s*["']([\w.-]*\w)["'](?!\s*[+%])""")
"""Not the start of a name that the script completes."""
_STARTS_RUNNER = re.compile(r"execute_from_command_line|get_runner|DiscoverRunner|call_command")
_NO_WRAPPER = re.compile(r"""pytest|def test_|nargs=["']\+""")  # the last needs arguments
_MAY_CHOOSE_TESTS = re.compile(r"(?!--(noinput|settings=|keepdb|verbosity=))")
_OTHER_WRAPPERS = ("run_tests.py", "quicktest.py", "tests/runtests.py")
_ONLY_WITHOUT_MANAGE = ("tests/run_tests.py", "scripts/runtests.py", "scripts/run_tests.py")
_FOR_TESTS = ("test", "tests", "testing")
_AMONG_SETTINGS = "/*/settings/{}.py"
_FOR_DEVELOPMENT = ("dev", "development", "local")
_IS_FOR_TESTS = re.compile(r"test\w*$|(^|\.)(tests?|testing)\.")


def settings_module(package: PythonPackage, task: Task) -> str | None:
    """That which its manage.py names, or the one for tests that lies beside it."""
    script, wrapper = package.manage_script, _wrapper(package, task)
    given = re.search(r"--settings[= ](\w[\w.-]*)", " ".join(next(iter(task.django_commands), [])))
    if not task.runs_pytest:  # a script of the project may pass the option on to it
        words = (word for command in task.commands for word in command)
        given = given or re.search(r"--ds[= ](\w[\w.]*)(?!\S)", " ".join(words))
    named = _NAMED.findall(package.folder.text(script)) if script else []
    home = PythonPackage(package.folder.into(posixpath.dirname(script or "")))
    if for_pytest := pytest_settings(home).get(SETTINGS):  # ours would overrule it
        return str(for_pytest)
    if given:
        return given[1]
    if not script or (wrapper and SETTINGS in package.folder.text(wrapper)):  # it sets its own
        return None
    if not named:
        return _only_settings_for_tests(package.folder.into(posixpath.dirname(script)))
    usual, folder = named[-1], package.folder.into(posixpath.dirname(script))
    parent = usual.rpartition(".")[0]
    candidates = [name for name in named if _IS_FOR_TESTS.search(name)]
    for word in _FOR_TESTS:
        beside = (f"{word}_settings", f"settings_{word}", *[word] * parent.endswith("settings"))
        candidates += [f"{usual}.{word}", *(f"{parent}.{name}".lstrip(".") for name in beside)]
    texts = ((name, folder.text(f"{name.replace('.', '/')}.py")) for name in candidates)
    # A module of such a name may also hold the tests of the settings.
    for_tests = next((name for name, text in texts if text and "def test" not in text), None)
    return for_tests or _instead_of_an_empty_package(usual, folder)


def _instead_of_an_empty_package(module: str, folder: TreeFolder) -> str:
    """Such a project expects each developer to choose one of the package's modules."""
    package = folder.into(module.replace(".", "/"))
    if not package.has("__init__.py") or package.text("__init__.py").strip():
        return module
    return next((f"{module}.{n}" for n in _FOR_DEVELOPMENT if package.has(f"{n}.py")), module)


def likely_settings_for_tests(folder: TreeFolder) -> str | None:
    """For when the tests say that they lack settings."""
    places = [_AMONG_SETTINGS, "/*/{}_settings.py", "/{}/settings.py", "/*/{}/settings.py"]
    places += ["/{}_settings.py"]
    return next(filter(None, (_only_settings_for_tests(folder, place) for place in places)), None)


def only_settings(folder: TreeFolder) -> str | None:
    """For when the tests lack settings, and no file of the project names any."""
    found = [p for p in folder.find("/*/settings.py") if "INSTALLED_APPS" in folder.text(p)]
    return _only_module(found)


def settings_for_ci(package: PythonPackage) -> str | None:
    home = package.folder.into(posixpath.dirname(package.manage_script or ""))
    return _only_module(home.find(_AMONG_SETTINGS.format("ci")))


def _only_settings_for_tests(folder: TreeFolder, place: str = _AMONG_SETTINGS) -> str | None:
    paths = folder.find(*map(place.format, _FOR_TESTS))
    found = [path for path in paths if "def test" not in folder.text(path)]
    return _only_module(found)


def _only_module(paths: Sequence[str]) -> str | None:
    return paths[0].removesuffix(".py").replace("/", ".") if len(paths) == 1 else None


def own_runner(
    package: PythonPackage, task: Task, left_out: Sequence[str]
) -> list[tuple[str, list[str]]]:
    """The folder and `python`'s arguments for each command. None if the project uses pytest."""
    if task.runs_pytest or _uses_nose(package):
        return []
    given = [_given_command(package, words) for words in task.django_commands]
    commands = filter(None, given or [_usual_command(package, task)])
    return [(start, _with_labels(words, start, package, left_out)) for start, words in commands]


def _with_labels(
    words: list[str], start: str, package: PythonPackage, left_out: Sequence[str]
) -> list[str]:
    """Only for a plain command: an option may change how the runner finds tests."""
    if "test" not in words or any(map(_MAY_CHOOSE_TESTS.match, words[words.index("test") + 1 :])):
        return words
    settings = package.folder.all_text(*SETTINGS_FILES, *CONFIG_FILES)
    paths = [relative(path, start) for path in left_out if within(path, start)]
    return [*words, *labels_of_apps(package.folder.into(start), paths, settings)]


def _given_command(package: PythonPackage, words: Sequence[str]) -> tuple[str, list[str]] | None:
    program, *arguments = words
    if program != "-m" and not package.folder.has(program):  # a container starts elsewhere
        program = package.manage_script or program
        if not package.folder.has(program):  # the command is another project's
            return None
    if program != "-m" and "django" not in (package.folder.text(program) or "django").lower():
        return None  # Flask's projects have a manage.py too
    return _as_given([program, *arguments], package.folder)


def _usual_command(package: PythonPackage, task: Task) -> tuple[str, list[str]] | None:
    script, folder = package.manage_script, package.folder
    if wrapper := _wrapper(package, task):
        return "", [wrapper]
    home = posixpath.dirname(script or "")
    if not script or not _holds(home, folder.find("test_*.py", "tests.py")):
        return None
    if pytest_settings(package) or folder.find("conftest.py"):
        return None
    tests = [decode(text) for _, text in folder.read_each(folder.find("test*.py", "*_test.py"))]
    with_classes = sum(bool(re.search(r"^[ \t]+(async )?def test", t, re.M)) for t in tests)
    with_functions = sum(bool(re.search(r"^(async )?def test", t, re.M)) for t in tests)
    if with_functions > with_classes or any(re.search(r"(import|from) pytest", t) for t in tests):
        return None
    return home, ["manage.py", "test", "--noinput"]


def _uses_nose(package: PythonPackage) -> bool:
    """Its runner gives no report of each test. pytest runs the tests that have usual names."""
    folder = package.folder
    lists = folder.all_text("*requirements*.txt", "**/requirements/*.txt", "/Pipfile")
    if not re.search(r"(?m)^django[-_]nose\b", lists):
        return False
    return bool(
        re.search(
            r"(?m)^TEST_RUNNER = .django_nose\.", folder.all_text(*SETTINGS_FILES, *CONFIG_FILES)
        )
    )


def _as_given(command: Sequence[str], folder: TreeFolder) -> tuple[str, list[str]]:
    words = [word for word in command if word not in ("--noinput", "--no-input")]
    home, name = posixpath.split(words[0])
    has_labels = any(not word.startswith("-") and not word.isdigit() for word in words[2:])
    is_inside = home and not has_labels and _is_best_start(home, folder)
    words = [name, *words[1:]] if is_inside else words
    at = words.index("--") if "--" in words else len(words)
    return home if is_inside else "", [*words[:at], "--noinput", *words[at:]]


def _is_best_start(home: str, folder: TreeFolder) -> bool:
    """From above, the runner does not look into a folder that is no package."""
    tests = folder.find("test*.py")
    tops = {path.partition("/")[0] for path in tests}
    finds_any = any(top in tests or folder.has(f"{top}/__init__.py") for top in tops)
    return _holds(home, tests) or (not finds_any and any(within(path, home) for path in tests))


def _holds(home: str, tests: Sequence[str]) -> bool:
    """Without labels, the runner finds only the tests below the folder that it starts in."""
    return all(within(path, home) for path in tests)


def _wrapper(package: PythonPackage, task: Task) -> str | None:
    """A script that sets up Django and starts its runner, as reusable apps have."""
    if task.runs_pytest or task.django_commands or pytest_settings(package):
        return None
    others = (*_OTHER_WRAPPERS, *(() if package.manage_script else _ONLY_WITHOUT_MANAGE))
    for path in ("runtests.py", *(() if package.folder.find("conftest.py") else others)):
        text = package.folder.text(path)
        if _STARTS_RUNNER.search(text) and not _NO_WRAPPER.search(text):
            return path
    return None
