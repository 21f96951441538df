"""Which version of a language the projects of one repository share."""

from orchestrator.environments.image_choice import one_for_each_language
from tests.support.trees import project_plan

FILES = {
    "client/requirements.txt": "",
    "server/pyproject.toml": '[project]\nname = "s"\nversion = "1"\nrequires-python = ">=3.12"\n',
}


def choice(files):
    return one_for_each_language([part.plan.recipe for part in project_plan(files).parts])


def test_the_default_gives_way_to_a_version_that_another_project_needs():
    (recipe,), (gap,) = choice(FILES)
    assert recipe.args == {"PYTHON_VERSION": "3.12"} and "set `python` in" in gap


def test_they_agree_once_the_version_is_set():
    (recipe,), gaps = choice(FILES | {".expert-council.yaml": 'python: "3.12"'})
    assert (recipe.args, gaps) == ({"PYTHON_VERSION": "3.12"}, [])
