import pytest

from orchestrator.config.security import SecuritySettings
from orchestrator.demo.model_server import call, calls
from orchestrator.domain.roles import Role
from orchestrator.experts.skills import available_skills, skills_for
from tests.support.loops import FINISH, delegate
from tests.support.projects import write_files


def skill(name, more=""):
    text = f"---\nname: {name}\ndescription: About {name}.\n{more}---\nThe body of {name}.\n"
    return {f".agents/skills/{name}/SKILL.md": text}


def skills_in(home, project=None, trusted=()):
    return available_skills(SecuritySettings(trusted_skills=trusted), home, project)


def names(skills):
    return [skill.name for skill in skills]


def test_a_projects_skill_needs_trust_and_cannot_replace_the_users(tmp_path):
    home = write_files(tmp_path / "home", skill("style") | skill("expert-council"))
    project = write_files(tmp_path / "project", skill("style") | skill("ours") | skill("stray"))
    elsewhere = write_files(tmp_path / "elsewhere", skill("linked"))
    (project / ".agents/skills/linked").symlink_to(elsewhere / ".agents/skills/linked")

    assert names(skills_in(home, project)) == ["style"]
    ours, style = skills_in(home, project, ("ours", "style", "linked"))
    assert ours.name == "ours" and style.folder.is_relative_to(home)


def test_roles_come_from_the_front_matter_or_the_name(tmp_path):
    write_files(tmp_path, skill("code-review") | skill("maps", "roles: [scout]\n") | skill("any"))
    skills = skills_in(tmp_path)
    assert names(skills_for(Role.REVIEWER, skills)) == ["code-review", "any"]
    assert names(skills_for(Role.SCOUT, skills)) == ["maps", "any"]


def test_a_windows_file_loads_and_a_broken_one_is_named(tmp_path, caplog):
    ((path, text),) = skill("saved").items()
    files = {path: text.replace("\n", "\r\n").encode("utf-8-sig")}
    write_files(tmp_path, files | skill("typo", "roles: scuot\n") | skill("torn", "a: [\n"))
    (found,) = skills_in(tmp_path)
    assert found.description == "About saved."
    assert "typo" in caplog.text and "torn" in caplog.text


@pytest.mark.anyio
async def test_an_expert_is_offered_a_skill_and_reads_only_its_folder(root, tmp_path):
    home = write_files(tmp_path / "home", skill("style") | skill("other"))
    write_files(home, {".agents/skills/style/more.md": "More."})
    reads = calls(
        call("read_skill", name="style"),
        call("read_skill", name="style", path="more.md"),
        call("read_skill", name="style", path="../other/SKILL.md"),
        call("read_skill", name="other"),
    )
    skills = skills_in(home)[1:]
    run = await delegate(root, [reads, FINISH], skills=skills)

    opening = run.requests[0].messages[1]["content"]
    assert "- style: About style." in opening and "The body" not in opening
    body, more, outside, unknown = run.results
    assert "The body of style." in body and more == "1\tMore."
    assert "outside" in outside and "one of: style" in unknown
