"""Which suites a patch gets, and in which order."""

import pytest

from tests.support.node_projects import package
from tests.support.trees import project_plan


def folders(files, *scope):
    return [job.folder for job in project_plan(files, scope=scope).suites]


def python(folder, name, more=""):
    manifest = f'[project]\nname = "{name}"\n{more}\n'
    return {f"{folder}/pyproject.toml": manifest, f"{folder}/test_it.py": ""}


def node(folder, name, *needs):
    wanted = dict.fromkeys(needs, "workspace:*")
    return {f"{folder}/package.json": package(name, "node --test", dependencies=wanted)}


WORKSPACE = {
    "package.json": package("all", workspaces=["p/*"]),
    **node("p/a", "@shop/site", "@shop/cart"),
    **node("p/b", "@shop/cart", "@shop/money"),
    **node("p/c", "@shop/money"),
    **node("p/d", "@shop/mail"),
}


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        (["p/c"], ["p/c", "p/a", "p/b"]),
        (["p/b/src", "p/b/src/x.js"], ["p/b", "p/a"]),
        (["p/d", "p/b/x.js"], ["p/b", "p/d", "p/a"]),
        (["", "p/b/x.js"], ["p/b", "p/a", "p/c", "p/d"]),
        (["p/d", "p/d/x.js", "shared/x.js"], ["p/d", "p/a", "p/b", "p/c"]),
    ],
)
def test_touched_packages_come_first_and_then_those_that_use_them(scope, expected):
    assert folders(WORKSPACE, *scope) == expected


@pytest.mark.parametrize(
    ("used", "user"),
    [
        (python("z", "Shop_Money"), python("a", "till", 'dependencies = ["shop-money[x]>=1"]')),
        (python("z", "m"), python("a", "till") | {"a/requirements-dev.txt": "-e ../z"}),
        (python("z", "m"), python("a", "till", '[tool.pytest]\npythonpath = ["../z/src"]')),
        (node("z", "m"), {"a/package.json": package("t", "jest", dependencies={"x": "file:../z"})}),
        (node("z", "money"), python("a", "till", 'dependencies = ["money"]')),
        ({"z/go.mod": "module x.test/m\n"}, {"a/go.mod": "module t\nrequire x.test/m v1.0.0\n"}),
        (
            {"z/pom.xml": "<project><artifactId>money</artifactId></project>"},
            {"a/pom.xml": "<dependencies><artifactId>money</artifactId></dependencies>"},
        ),
    ],
)
def test_separate_projects_that_name_each_other(used, user):
    files = used | user | python("other", "mail")
    assert folders(files, "z", "z/x") == ["z", "a"]
    assert folders(files, "a", "a/x") == ["a"]


def test_a_folder_that_is_no_package_concerns_those_that_point_to_it():
    files = python("a", "till", '[tool.pytest]\npythonpath = ["../shared"]') | python("b", "mail")
    assert folders(files | {"shared/x.py": ""}, "shared") == ["a"]


def test_packages_that_use_each_other():
    assert folders(node("a", "x", "y") | node("b", "y", "x"), "b") == ["b", "a"]


def test_a_touched_project_comes_before_the_one_around_it():
    files = {"pyproject.toml": "", "test_it.py": ""} | node("web", "site")
    assert folders(files, "", "web/x.js") == ["web", ""]


def many(*needs):
    return {p: c for n in range(10) for p, c in node(f"p{n}", f"name{n}", *needs).items()}


def test_a_touched_project_is_never_left_out_for_an_untouched_one():
    plan = project_plan(many(), scope=("", "p9/x.js"))
    assert (plan.suites[0].folder, len(plan.suites), plan.left_out) == ("p9", 8, ())
    assert plan.risks[0].endswith("p7, p8")


def test_dependent_projects_with_no_room_are_named():
    assert project_plan(many("name9"), scope=("p9", "p9/x.js")).left_out == ("p7", "p8")


def test_the_patch_does_not_move_a_projects_install():
    files = node("a", "x") | node("b", "y")
    plans = [project_plan(files, scope=("", path)) for path in ("a/x.js", "b/x.js")]
    first, second = ([(part.root, part.deps) for part in plan.parts] for plan in plans)
    assert first == second
