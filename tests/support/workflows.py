"""A small project with a GitHub workflow."""

import textwrap

PROJECT = {"requirements.txt": "", "tests/test_a.py": "def test_a(): pass\n"}
WORKFLOW = ".github/workflows/ci.yml"


def job(text, files=PROJECT):
    head = "on: push\njobs:\n  test:\n    runs-on: ubuntu-latest\n"
    return {**files, WORKFLOW: head + textwrap.indent(textwrap.dedent(text), "    ")}


def steps(*scripts, files=PROJECT):
    lines = (f"- run: |\n{textwrap.indent(script, '    ')}\n" for script in scripts)
    return job("steps:\n" + "".join(lines), files)
