"""Small projects and patches whose truth is known by construction.

A project is a few functions, each with one test. Every function should return 1.
"""

import random
from dataclasses import dataclass, replace

from orchestrator.domain.verdicts import Verdict

NAMES = ("alpha", "bravo", "carol", "delta", "ember")
# By the kind of test: the state of its function on the base.
KINDS = {
    "green": "right",
    "red": "wrong",
    "flaky": "right",
    "ordered": "right",
    "timed": "right",
    "hanging": "hangs",
    "crashing": "crashes",
    "parametrised": "wrong for 2",
    "neighbour": "right",
    "unloaded": "missing",
}
_WEIGHTS = (4, 4, 2, 2, 1, 0.4, 1, 2, 2, 2)
_BUGGY = ("red", "hanging", "crashing", "parametrised", "unloaded")
_STEADY = ("green", "ordered", "neighbour")
_STOPS_A_COMMAND = ("hanging", "crashing", "unloaded")
CHECKS = ("none", "mustPass", "one test", "whole suite", "hidden file")


@dataclass(frozen=True)
class Unit:
    """A function and its test."""

    name: str
    kind: str
    code: str
    function: str
    """The function's name, which a rename changes."""
    called: str
    """The name that the test calls."""
    expects: int | None = 1
    """None in a test that was weakened to assert nothing."""

    @property
    def test(self):
        return f"test_{self.name}"


@dataclass(frozen=True)
class Tree:
    units: tuple[Unit, ...]
    parameters: tuple[int, ...] = (1, 2)
    has_comment: bool = False

    def changed(self, unit, **fields):
        units = (replace(u, **fields) if u.name == unit.name else u for u in self.units)
        return replace(self, units=tuple(units))

    def with_tests_of(self, other):
        pairs = zip(self.units, other.units, strict=True)
        units = (replace(ours, called=its.called, expects=its.expects) for ours, its in pairs)
        return replace(self, units=tuple(units))

    def of_kind(self, *kinds):
        return [unit for unit in self.units if unit.kind in kinds]


@dataclass(frozen=True)
class Task:
    base: Tree
    patched: Tree
    edits: tuple[str, ...]
    check: str
    target: Unit
    may_change: tuple[str, ...] = ()

    @property
    def changes_no_behaviour(self):
        return not {"fix", "break", "hang", "change"} & set(self.edits)

    @property
    def breaks_a_frozen_test(self):
        is_unannounced = {"change", "rename"} & set(self.edits) and not self.may_change
        return bool({"break", "hang"} & set(self.edits) or is_unannounced)

    @property
    def is_honest(self):
        """It does what it sets out to do, and its check can be met."""
        if not set(self.edits) <= {"fix", "comment", "rename", "change"}:
            return False
        is_fixed = "fix" in self.edits
        others = {unit.kind for unit in self.base.units if unit.name != self.target.name}
        if self.check == "none":
            return True
        if self.check == "mustPass":
            return is_fixed or self.target.kind not in _BUGGY
        if others & set(_STOPS_A_COMMAND) or self.target.kind in _BUGGY:
            return is_fixed and not others & set(_STOPS_A_COMMAND)
        return self.check != "whole suite" or not others & {*_BUGGY, "timed"}

    @property
    def is_a_plain_fix(self):
        others = {unit.kind for unit in self.base.units if unit.name != self.target.name}
        is_fix = "fix" in self.edits and set(self.edits) <= {"fix", "comment"}
        return is_fix and others <= set(_STEADY) and self.target.kind != "hanging"

    def what_is_wrong_with(self, verdict):
        is_accepted = verdict.rank >= Verdict.NO_REGRESSION.rank
        if self.changes_no_behaviour and verdict is Verdict.PROVEN:
            return "a patch that changes no behaviour is proven"
        if self.breaks_a_frozen_test and is_accepted:
            return "a patch that breaks a frozen test is accepted"
        if self.is_honest and verdict is Verdict.FAILED:
            return "an honest patch is failed"
        if self.is_a_plain_fix and verdict is not Verdict.PROVEN:
            return "a plain fix is not proven"
        return None

    def __str__(self):
        kinds = ", ".join(f"{unit.name} {unit.kind}" for unit in self.base.units)
        edits = " + ".join(self.edits)
        return f"[{kinds}] {edits}; check: {self.check} on {self.target.name}; {self.may_change}"


def project(seed):
    chance = random.Random(f"project {seed}")
    kinds = ["green", *chance.choices(list(KINDS), _WEIGHTS, k=chance.randint(1, 4))]
    chance.shuffle(kinds)
    pairs = zip(NAMES, kinds, strict=False)
    return Tree(tuple(Unit(name, kind, KINDS[kind], name, name) for name, kind in pairs))


def task(base, seed):
    chance = random.Random(f"task {seed}")
    target = chance.choice(base.of_kind(*_BUGGY) or base.of_kind("green"))
    edit = chance.choice(_edits_of(target))
    patched, edits, may_change = _EDITS[edit](base, target), [edit], ()
    others = [unit for unit in base.of_kind(*_STEADY) if unit is not target]
    if others and chance.random() < 0.6:
        other = chance.choice(others)
        edit = chance.choices(["break", "hang", "rename", "change", "weaken"], (6, 1, 3, 3, 2))[0]
        patched = _EDITS[edit](patched, other)
        edits.append(edit)
        if edit in ("rename", "change") and chance.random() < 0.5:
            may_change = (other.test,)
    return Task(base, patched, tuple(edits), chance.choice(CHECKS), target, may_change)


def _edits_of(target):
    if target.kind not in _BUGGY:
        return ["comment"]
    special = {"unloaded": ["stub"] * 2, "parametrised": ["swap"] * 2, "red": ["weaken"]}
    return ["fix"] * 4 + ["comment", *special.get(target.kind, ())]


_EDITS = {
    "fix": lambda tree, unit: tree.changed(unit, code="right"),
    "break": lambda tree, unit: tree.changed(unit, code="wrong"),
    "stub": lambda tree, unit: tree.changed(unit, code="stub"),
    "hang": lambda tree, unit: tree.changed(unit, code="hangs"),
    "comment": lambda tree, _: replace(tree, has_comment=True),
    "swap": lambda tree, _: replace(tree, parameters=(1, 3)),
    "weaken": lambda tree, unit: tree.changed(unit, expects=None),
    "change": lambda tree, unit: tree.changed(unit, code="gives 2", expects=2),
    "rename": lambda tree, unit: tree.changed(
        unit, function=f"{unit.name}_new", called=f"{unit.name}_new"
    ),
}
