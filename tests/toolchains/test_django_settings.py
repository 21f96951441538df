"""Which settings a Django project gets when none of its files names any."""

import pytest

from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.python.django import only_settings
from tests.support.trees import MemoryTree

APPS = "INSTALLED_APPS = []"


@pytest.mark.parametrize(
    ("files", "module"),
    [
        ({"shop/settings.py": APPS, "cart/settings.py": "MOST_ITEMS = 9"}, "shop.settings"),
        ({"shop/settings.py": APPS, "blog/settings.py": APPS}, None),
        ({"examples/shop/settings.py": APPS}, None),
    ],
)
def test_the_only_settings_module_is_taken(files, module):
    assert only_settings(TreeFolder(MemoryTree(files))) == module
