"""Go: `go test -cover`, with a profile for each package's tests."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from functools import cached_property

from orchestrator.domain.tools import WORKSPACE
from orchestrator.toolchains.coverage.tool import FOLDER, OUTPUT, CoverageTool, Hit, Wanted, script
from orchestrator.toolchains.folders import join, relative
from orchestrator.toolchains.versions import dotted, numbers

_MODULE = re.compile(r'^module\s+"?([^\s"]+)', re.MULTILINE)
_BLOCK = re.compile(r"(.+):(\d{1,9})\.\d+,(\d{1,9})\.\d+ \d+ (\d+)")
_PLAIN = re.compile(r"\w[\w./~+-]*")
_GO_TEST = "go test -json -count=1"
_EVERY_PACKAGE = " ./... "
_MOST_PACKAGES = 500
_GENERICS = (1, 18)


class GoCoverage(CoverageTool):
    """Its flags travel in GOFLAGS, so they also reach a command that the user wrote."""

    suffixes = (".go",)
    result = f"{OUTPUT}/go"

    @staticmethod
    def started_with(test: str) -> str:
        return test.partition("::")[0]

    def files(self) -> dict[str, str]:
        return {f"{FOLDER}/{name}": script(name) for name in ("go_exec.sh", "go_test.sh")}

    def before(self, wanted: Wanted, *, stops_early: bool) -> str:
        # A mutation may need a generic function, and `-e` names every error and not only ten.
        # Both would take a space, which Go 1.19 allows in no flag of GOFLAGS.
        compiler = f"-lang=go{dotted(_GENERICS)}" if self._is_before_generics else "-e"
        flags = ["-vet=off", f"-gcflags=./...={compiler}", *["-failfast"] * stops_early]
        packages = {self._package(posixpath.dirname(path)) for path in wanted}
        if named := ",".join(sorted(filter(_PLAIN.fullmatch, packages))):
            flags += [f"-coverpkg={named}", f"-exec={FOLDER}/go_exec.sh"]
        return f'export GOFLAGS="$GOFLAGS {" ".join(flags)}"'

    def after(self, wanted: Wanted) -> str:
        return (
            f'for each in {OUTPUT}/go-*; do cat "$each/folder" "$each/profile"; done >{self.result}'
        )

    def read(self, text: str, wanted: Wanted) -> Iterator[Hit]:
        paths = {
            f"{self._package(posixpath.dirname(path))}/{posixpath.basename(path)}": path
            for path in wanted
        }
        scope, linked = "", set()
        for line in text.splitlines():
            if line.startswith(WORKSPACE):
                scope = self._package(relative(line, WORKSPACE))
            elif (block := _BLOCK.fullmatch(line)) and (path := paths.get(block[1])):
                linked.add(path)
                lines = (n for n in range(int(block[2]), int(block[3]) + 1) if n in wanted[path])
                yield from ((path, n, scope if block[4] != "0" else None) for n in lines)
        for path in wanted.keys() - linked if "mode: " in text else ():
            # A test may build a program and start it, and variables are never counted.
            source = self.tree.text(path)
            if re.search(r"^func .*\{$", source, re.M) and not re.search(
                r"^package main\b", source, re.M
            ):
                yield from ((path, n, None) for n in wanted[path])

    def narrowed(self, command: str, tests: Collection[str]) -> str:
        """Otherwise the tests of every package are compiled, to run none of them."""
        packages = sorted(set(map(self.started_with, tests)))
        if not 0 < len(packages) <= _MOST_PACKAGES or not all(map(_PLAIN.fullmatch, packages)):
            return command
        if not command.startswith(_GO_TEST):
            return command
        if packages[1:]:
            return command.replace(_EVERY_PACKAGE, f" {shlex.join(packages)} ", 1)
        rest = command.removeprefix(_GO_TEST).replace(_EVERY_PACKAGE, " ", 1)
        return f"{FOLDER}/go_test.sh {packages[0]}{rest}"

    @cached_property
    def _is_before_generics(self) -> bool:
        lines = re.findall(r"^go\s.*", self.tree.all_text("go.mod"), re.MULTILINE)
        return all(numbers(line) < _GENERICS for line in lines)

    def _package(self, folder: str) -> str:
        """Its import path, which starts the ids of its tests."""
        root = folder
        while root and not self.tree.has(join(root, "go.mod")):
            root = posixpath.dirname(root)
        module = _MODULE.search(self.tree.text(join(root, "go.mod")))
        return join(module[1], relative(folder, root)) if module else ""
