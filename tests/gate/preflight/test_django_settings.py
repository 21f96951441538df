"""A Django project whose settings everyone completes by hand."""

import json
import re

import pytest

from tests.support.gates import open_gate
from tests.support.projects import git, make_repository, write_files

FILES = {
    "requirements.txt": "django\n",
    "compose.yaml": "services: {web: {build: ., environment: [DJANGO_SETTINGS_MODULE=image.conf]}}",
    "web/manage.py": """\
import os, sys
from django.core.management import execute_from_command_line

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
execute_from_command_line(sys.argv)
""",
    "web/shop/__init__.py": "",
    "web/shop/settings.py": "INSTALLED_APPS = 'django.contrib.contenttypes', 'django.contrib.auth'",
    "web/shop/tests.py": """\
from django.contrib.auth.models import User
from django.core import signing
from django.test import TestCase

class Users(TestCase):
    def test_token(self):
        self.assertEqual(signing.loads(signing.dumps(User.objects.create().pk)), 1)
""",
}


@pytest.mark.anyio
@pytest.mark.docker
async def test_the_remedy_for_settings_without_a_key_and_a_database_works_when_pasted(tmp_path):
    root = make_repository(tmp_path / "p", FILES)
    async with open_gate(root) as judge:
        before = await judge.preflight()
    (problem,) = (each for each in before.problems if "shop.settings lack" in each.cause)
    keys = {
        key: json.loads(value) for key, value in re.findall(r"key: (\w+): (.*)", problem.remedy)
    }
    write_files(root, {".expert-council.yaml": json.dumps(keys)})
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Follow the remedy")

    async with open_gate(root) as judge:
        after = await judge.preflight()

    assert not before.ok
    assert (after.ok, after.parts[0].passed, after.problems) == (True, 1, ())
