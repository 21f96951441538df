"""YAML's aliases cannot make a small file into a huge one."""

import pytest

from orchestrator.config.documents import parse_document, parse_foreign_yaml
from orchestrator.domain.errors import ConfigError


def nested(form):
    levels = (f"a{n}: &a{n} {form.format(', '.join([f'*a{n - 1}'] * 9))}" for n in range(1, 30))
    return "\n".join(("a0: &a0 {x: y}", *levels))


@pytest.mark.parametrize("text", [nested("[{}]"), nested("{{<<: [{}]}}"), "a: &a [*a]"])
def test_nested_aliases_are_refused(text):
    with pytest.raises(ConfigError, match="aliases repeat too much"):
        parse_document(text.encode(), "a.yaml")
    with pytest.raises(ValueError, match="aliases repeat too much"):
        parse_foreign_yaml(text)


def test_ordinary_anchors_and_merge_keys_work():
    data = parse_document(b"a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\nc: [*a, *a]", "a.yaml")
    assert (data["b"], data["c"]) == ({"x": 1, "y": 3}, [data["a"]] * 2)
