"""What one Python package declares, read without running any of it."""

import ast
import posixpath
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from packaging.utils import canonicalize_name

from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.manifests import dig, items, read_ini, read_toml, strings, table
from orchestrator.toolchains.python.poetry import from_poetry

CONSTRAINT = "constraint "
"""Starts a line that limits a package's version, and does not ask for it."""

_LEGACY_BACKEND = "setuptools.build_meta:__legacy__"
_PBR_MARKER = re.compile(r":(?= *\(?(python|sys|platform|os)_)")
_OTHER_EXTRA = re.compile(r"^%\(([\w.-]+)\)s$")  # as setup.cfg refers to one
_SETS_PYTHONPATH = re.compile(
    r"""^[ \t]*(?:ENV[ \t]+)?PYTHONPATH[= ]["']?([^\s"']{1,300})""", re.MULTILINE
)
_PYTHON_IMAGE = re.compile(
    r"^[ \t]*(?:FROM[ \t].*?(?<![\w-])python:|ARG[ \t]+PYTHON_VERSION=[\"']?)(3\.\d+)",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class PythonPackage:
    """A folder with Python manifests, in whichever tool's notation."""

    folder: TreeFolder

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        return read_toml(self.folder.text("pyproject.toml"))

    @cached_property
    def setup_cfg(self) -> dict[str, dict[str, str]]:
        return read_ini(self.folder.text("setup.cfg"))

    @cached_property
    def setup_py(self) -> dict[str, Any]:
        return _literal_arguments(self.folder.text("setup.py"))

    @cached_property
    def poetry(self) -> dict[str, Any]:
        return table(self.pyproject, "tool", "poetry")

    @property
    def name(self) -> str | None:
        name = (
            dig(self.pyproject, "project", "name")
            or self.poetry.get("name")
            or dig(self.setup_cfg, "metadata", "name")
            or self.setup_py.get("name")
        )
        return canonicalize_name(name) if isinstance(name, str) else None

    @property
    def version(self) -> str:
        """Empty unless a manifest states it."""
        version = (
            dig(self.pyproject, "project", "version")
            or self.poetry.get("version")
            or dig(self.setup_cfg, "metadata", "version")
            or self.setup_py.get("version")
        )
        return version if isinstance(version, str) else ""

    @property
    def requires_python(self) -> str:
        requirement = (
            dig(self.pyproject, "project", "requires-python")
            or dig(self.poetry, "dependencies", "python")
            or dig(self.setup_cfg, "options", "python_requires")
            or self.setup_py.get("python_requires")
        )
        return requirement if isinstance(requirement, str) else ""

    @property
    def deployed_python(self) -> str:
        """The minor version that an application runs on, such as `3.12`. Empty if none is named."""
        pipfile = table(read_toml(self.folder.text("Pipfile")), "requires")
        image = _PYTHON_IMAGE.search(self.folder.dockerfile)
        named = (
            pipfile.get("python_version") or pipfile.get("python_full_version") or "",
            self.folder.text("runtime.txt").removeprefix("python-"),
            image[1] if image else "",
        )
        found = (re.match(r"3\.\d+", str(each).strip()) for each in named)
        return next((minor[0] for minor in found if minor), "")

    @property
    def is_built(self) -> bool:
        """An application with no build system is run from where it lies."""
        if self.poetry.get("package-mode") is False:
            return False
        if dig(self.pyproject, "tool", "uv", "package") is False:
            return False
        return (
            "build-system" in self.pyproject
            or self.folder.has("setup.py")
            or dig(self.setup_cfg, "metadata", "name") is not None
            or dig(self.pyproject, "tool", "setuptools") is not None
            or bool({"scripts", "entry-points"} & table(self.pyproject, "project").keys())
        )

    @property
    def has_nothing_to_build(self) -> bool:
        """Unless they are told otherwise, Poetry and uv look for a module of the project's name."""
        uv = table(self.pyproject, "tool", "uv", "build-backend")
        is_usual_root = uv.get("module-root") in (None, "", "src")
        is_plain = uv.keys().isdisjoint(("module-name", "namespace")) and is_usual_root
        by_uv = self.backend == "uv_build" and is_plain and not str(self.name).endswith("-stubs")
        is_told = {"packages", "build"} & self.poetry.keys()
        if not (by_uv or (self.backend.startswith("poetry.") and not is_told)):
            return False
        tops = (re.sub(r"^src/", "", path).partition("/")[0] for path in self.folder.paths)
        return str(self.name).replace("-", "_") not in {top.removesuffix(".py") for top in tops}

    @property
    def backend(self) -> str:
        return str(dig(self.pyproject, "build-system", "build-backend") or _LEGACY_BACKEND)

    @property
    def build_requirements(self) -> list[str]:
        return strings(self.pyproject, "build-system", "requires") or ["setuptools", "wheel"]

    @property
    def hooks(self) -> Any:
        """The manifest's settings that run code of the project's in a build."""
        hatch = dig(self.pyproject, "tool", "hatch")
        return (
            dig(hatch, "build", "hooks")
            or dig(hatch, "build", "targets", "wheel", "hooks")
            or dig(hatch, "metadata", "hooks")
            or dig(self.pyproject, "tool", "setuptools", "cmdclass")
            or dig(self.pyproject, "tool", "setuptools", "ext-modules")
            or dig(self.poetry, "build")
        )

    @property
    def is_predictable(self) -> bool:
        """Whether the manifest alone says all that the build and the code need."""
        plain = ("setuptools.", "hatchling.", "flit_core.", "poetry.core.", "uv_build")
        return (
            self.backend.startswith(plain)
            and not self.folder.has("setup.py")
            and not self.has_dynamic_dependencies
            and not self.hooks
        )

    @cached_property
    def manage_script(self) -> str | None:
        """The manage.py of the Django project that it is. One of a sample does not count."""
        scripts = self.folder.find("/manage.py", "/*/manage.py", "/src/*/manage.py")
        own = (path for path in scripts if not re.match(r"example|demo|sample|docs?/|\{", path))
        django = (path for path in own if "django" in self.folder.text(path).lower())
        return min(django, key=lambda path: path.count("/"), default=None)

    @property
    def overrides(self) -> list[str]:
        """Versions that hold whatever other packages ask for."""
        tool = table(self.pyproject, "tool")
        pdm = table(tool, "pdm", "resolution", "overrides")
        return [
            *strings(tool, "uv", "override-dependencies"),
            *(f"{name}{'==' * str(v)[:1].isdigit()}{v}" for name, v in pdm.items()),
        ]

    @property
    def has_dynamic_dependencies(self) -> bool:
        """Whether only the build backend can list them."""
        if "project" not in self.pyproject:
            return not self.poetry
        dynamic = strings(self.pyproject, "project", "dynamic")
        return not self.poetry and bool({"dependencies", "optional-dependencies"} & set(dynamic))

    @property
    def dependencies(self) -> list[str]:
        files = dig(self.pyproject, "tool", "setuptools", "dynamic", "dependencies", "file")
        constraints = strings(self.pyproject, "tool", "uv", "constraint-dependencies")
        return [
            *strings(self.pyproject, "project", "dependencies"),
            *from_poetry(table(self.poetry, "dependencies")),
            *_lines(dig(self.setup_cfg, "options", "install_requires")),
            *_lines(self.setup_py.get("install_requires")),
            *(f"-r {file}" for file in _lines(files)),
            *(CONSTRAINT + line for line in constraints),
        ]

    @cached_property
    def extras(self) -> dict[str, list[str]]:
        optional = table(self.poetry, "dependencies")
        found = {
            **{
                extra: from_poetry({n: optional.get(n, "*") for n in _lines(names)}, optional=True)
                for extra, names in table(self.poetry, "extras").items()
            },
            **table(self.setup_py, "extras_require"),
            **{
                name: _PBR_MARKER.sub(";", lines)
                for name, lines in self.setup_cfg.get("extras", {}).items()
            },
            **table(self.setup_cfg, "options.extras_require"),
            **table(self.pyproject, "project", "optional-dependencies"),
        }
        return {
            canonicalize_name(str(name)): [
                _OTHER_EXTRA.sub(r".[\1]", line) for line in _lines(lines)
            ]
            for name, lines in found.items()
        }

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Dependency groups, in each tool's own notation."""
        standard: dict[str, list[Any]] = {}
        for name in table(self.pyproject, "dependency-groups"):
            standard[canonicalize_name(name)] = items(self.pyproject, "dependency-groups", name)
        for name, group in table(self.poetry, "group").items():
            standard[canonicalize_name(name)] = [
                *standard.get(canonicalize_name(name), ()),
                *from_poetry(table(group, "dependencies")),
                *({"include-group": other} for other in strings(group, "include-groups")),
            ]
        tool = table(self.pyproject, "tool")
        pipfile = read_toml(self.folder.text("Pipfile"))
        found = [
            *((name, _flatten(standard, name)) for name in standard),
            *table(tool, "pdm", "dev-dependencies").items(),
            ("dev", from_poetry(table(self.poetry, "dev-dependencies"))),
            ("dev", from_poetry(table(pipfile, "dev-packages"))),
            *((name, from_poetry(table(pipfile, name))) for name in ("test", "tests")),
            ("dev", strings(tool, "uv", "dev-dependencies")),
            ("dev", strings(tool, "rye", "dev-dependencies")),
            ("test", self.setup_py.get("tests_require")),
            ("test", dig(self.setup_cfg, "options", "tests_require")),
        ]
        groups: dict[str, list[str]] = {}
        for name, lines in found:
            groups.setdefault(canonicalize_name(name), []).extend(_lines(lines))
        return {name: lines for name, lines in groups.items() if lines}

    @property
    def sources(self) -> list[str]:
        """The folders that its modules are imported from."""
        return ["src", ""] if self.folder.find("/src/**/*.py") else [""]

    @property
    def modules(self) -> list[str]:
        """Its top-level packages, and the module that bears its name."""
        own = f"{(self.name or '').replace('-', '_')}.py"
        paths = [
            *self.folder.find("/*/__init__.py", "/src/*/__init__.py", "/lib/*/__init__.py"),
            *self.folder.find("/src/*.py"),
            *([own] if self.folder.has(own) else []),
        ]
        names = (re.sub(r"^(src|lib)/|(/__init__)?\.py$", "", path) for path in paths)
        skipped = ("tests", "test", "testing", "docs", "examples", "scripts", "__init__")
        return sorted({name for name in names if name.isidentifier() and name not in skipped})

    def folder_of_module(self, name: str) -> str | None:
        """One that is on the path when the project runs: that of manage.py, or its Dockerfile's.

        From any other folder, a stub could take a module's place, or a wrong import could work.
        """
        stem = name.replace(".", "/")
        known = (posixpath.dirname(self.manage_script or ""), *self._on_the_dockerfiles_path)
        places = (f"{stem}.py", f"{stem}/__init__.py")
        return next((each for each in known if each and self.folder.into(each).has(*places)), None)

    @property
    def _on_the_dockerfiles_path(self) -> list[str]:
        """An image holds the project at a place of its own, such as `/app` in `/app/src`."""
        values = _SETS_PYTHONPATH.findall(self.folder.dockerfile)
        entries = [each.strip("/").split("/") for each in ":".join(values[-1:]).split(":")]
        ends = ("/".join(parts[start:]) for parts in entries for start in range(len(parts)))
        return [end for end in ends if re.fullmatch(r"\w[\w-]*(/\w[\w-]*)*", end)]


def _lines(value: Any) -> list[str]:
    if isinstance(value, str):
        value = value.splitlines()
    if not isinstance(value, list | tuple):
        return []
    lines = (line.strip() for line in value if isinstance(line, str))
    return [re.sub(r"^file:\s*", "-r ", line) for line in lines if line]


def _flatten(groups: dict[Any, Any], name: str, seen: tuple[str, ...] = ()) -> list[str]:
    lines = []
    entries = groups.get(name)
    for entry in entries if isinstance(entries, list) and name not in seen else ():
        if isinstance(entry, str):
            lines.append(entry)
        elif included := dig(entry, "include-group"):
            lines += _flatten(groups, canonicalize_name(str(included)), (*seen, name))
    return lines


def _literal_arguments(source: str) -> dict[str, Any]:
    """The arguments of `setup(...)` that are literals, or names given to literals."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return {}
    named = {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    arguments = {}
    for node in nodes:
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup"):
            for keyword in node.keywords:
                value = keyword.value
                try:
                    literal = named.get(value.id, value) if isinstance(value, ast.Name) else value
                    arguments[keyword.arg or ""] = ast.literal_eval(literal)
                except (ValueError, TypeError):
                    continue
    return arguments
