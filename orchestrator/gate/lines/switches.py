"""Which variants of Go and Rust files share one build, as syntax/switching.py makes it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orchestrator.gate.lines.session import NUMBER_FILE
from orchestrator.gate.lines.syntax.source import Source, parse
from orchestrator.gate.lines.syntax.switching import Body, changed_body, switched_file
from orchestrator.gate.lines.targets import Target
from orchestrator.toolchains.folders import TreeFolder, join

Variant = tuple[str, bytes]
"""A path, and that file with one statement undone or mutated."""

_FEWEST_STATEMENTS, _MOST_STATEMENTS = 2, 40
_MOST_BYTES = 400_000
"""Of added bodies, all of which are compiled."""
# Code that the compiler runs would read the number once, and leave its result in the build.
_RUNS_IN_THE_BUILD = re.compile(
    r"proc.macro\s*=\s*true|\bbuild\s*=\s*[\"']|build-dependencies[^\[]*\b(path|workspace)\b"
)
_BUILD_SCRIPT = re.compile(r"(^|/)build(/.*)?\.rs$")
_ERROR = re.compile(r"^(?:error.*\n *--> )?(\S+\.(?:go|rs)):(\d{1,9}):\d+", re.MULTILINE)


@dataclass(frozen=True, slots=True, eq=False)
class Build:
    """Files to put in place of the tree's, with the number that selects each variant."""

    files: Mapping[str, bytes]
    numbers: Mapping[Variant, int]
    lines: Mapping[Variant, range]


class Switches:
    """All containers share it, so that what one finds not to compile is left out in each."""

    def __init__(self, tree: TreeFolder, targets: Sequence[Target]) -> None:
        """Blocks."""
        self.invalid: set[Variant] = set()
        """Those that do not compile."""
        self._sources: dict[str, Source | None] = {}
        self._bodies: dict[Variant, Body] = {}
        self._apart: set[Variant] = set()
        statements, room = 0, _MOST_BYTES
        has_rust = any(target.path.endswith(".rs") for target in targets)
        has_build_code = has_rust and _RUNS_IN_THE_BUILD.search(tree.all_text("Cargo.toml"))
        suffixes = (".go",) if has_build_code else (".go", ".rs")
        for target in targets:
            if not target.path.endswith(suffixes) or _BUILD_SCRIPT.search(target.path):
                continue
            path = target.path
            if path not in self._sources:
                self._sources[path] = parse(path, tree.read(path) or b"")
            if statements < _MOST_STATEMENTS and room > 0 and (source := self._sources[path]):
                bodies = {(path, v): changed_body(source, path, v) for v in target.variants}
                found = {variant: body for variant, body in bodies.items() if body}
                self._bodies |= found
                statements += bool(found)
                room -= sum(len(body.text) for body in found.values())
        if statements < _FEWEST_STATEMENTS:
            self._bodies = {}
        self.build = self._build()

    def build_for(self, variant: Variant) -> Build | None:
        """None if it needs a build of its own."""
        return self.build if variant in self.build.numbers and variant not in self._apart else None

    def set_apart(self, variant: Variant) -> None:
        self._apart.add(variant)

    def drop_errors(self, build: Build, output: str, folder: str) -> bool:
        """Leaves out what a compiler in `folder` objects to. False if that is not in `build`."""
        named = ((join(folder, path), int(line)) for path, line in _ERROR.findall(output))
        places = {(path, line) for path, line in named if path in build.files}
        blamed = {
            (path, line): [v for v, lines in build.lines.items() if v[0] == path and line in lines]
            for path, line in places
        }
        # An error in no variant's body is one of the switch, and says nothing of the variants.
        unfit = {path for (path, _), variants in blamed.items() if not variants}
        self.invalid |= {v for variants in blamed.values() for v in variants if v[0] not in unfit}
        kept = {
            variant: body
            for variant, body in self._bodies.items()
            if variant not in self.invalid and variant[0] not in unfit
        }
        if len(kept) < len(self._bodies):
            self._bodies = kept
            self.build = self._build()
        return bool(places)

    def _build(self) -> Build:
        numbers = {variant: number for number, variant in enumerate(self._bodies, 1)}
        files, lines = {}, dict[Variant, range]()
        for path, source in self._sources.items():
            own = [variant for variant in self._bodies if variant[0] == path]
            if source and own:
                bodies = {numbers[variant]: self._bodies[variant] for variant in own}
                file = switched_file(source, path, bodies, NUMBER_FILE)
                files[path] = file.content
                lines |= {variant: file.lines[numbers[variant]] for variant in own}
        return Build(files, numbers, lines)
