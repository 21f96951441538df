"""New tests that assert nothing."""

import pytest

from orchestrator.gate.lines.assertions import tests_without_assertion as without_assertion

TEMPLATES = {
    "test_a.py": "def helper(x):\n    assert x\n\ndef test_it(self):\n    %s\n",
    "a.test.ts": "it('test_it', async (t) => {\n  %s\n});\n",
    "a_test.go": "package a\nfunc Test_it(t *testing.T) {\n\t%s\n}\n",
    "a.rs": "#[test]\nfn test_it() {\n    %s\n}\n",
}
EMPTY = {
    "test_a.py": [
        "f(1)", "assert True", "assert 1 + 1 == 2, f(1)", "x = f(); assert x == x",
        "self.assertTrue(True)", "self.assertEqual(1, 1)",
    ],
    "a.test.ts": ["f(1);", "expect(true).toBe(true);", "expect(1).not.toBe(2);", "assert.ok(1);"],
    "a_test.go": ["F(1)", 't.Log(F(1))', "assert.True(t, true)", "assert.Equal(t, 1, 1)"],
    "a.rs": ["f(1);", "assert!(true);", "assert_eq!(2 + 2, 4);"],
}  # fmt: skip
REAL = {
    "test_a.py": [
        "assert f(1) == 2", "self.assertEqual(f(1), 2)", "helper(f(1))", "check_sum(1, 2)",
        "with pytest.raises(ValueError): f(1)", "mock.assert_called_with(1)",
        "if f(1): raise AssertionError", "assert f'{f(1)}' == '2'",
    ],
    "a.test.ts": [
        "expect(f(1)).toBe(2);", "expect(2).toBe(f(1));", "await expect(f()).rejects.toThrow();",
        "assert.equal(f(1), 2);", "t.is(f(1), 2);", "f(1).should.be.true;",
        "expect(f(1)).to.be.true;", "request(app).get('/').expect(200);",
    ],
    "a_test.go": ['if F(1) != 2 { t.Errorf("no") }', "require.NoError(t, F(1))", "run(t, 1)"],
    "a.rs": ["assert_eq!(f(1), 2);", "f(1).unwrap();", "f(1)?;"],
}  # fmt: skip


def names(path, body, before=""):
    return without_assertion(path, before.encode(), (TEMPLATES[path] % body).encode())


@pytest.mark.parametrize(("path", "body"), [(p, each) for p in EMPTY for each in EMPTY[p]])
def test_a_test_that_cannot_notice_a_result_is_named(path, body):
    assert [name.lower() for name in names(path, body)] == ["test_it"]


@pytest.mark.parametrize(("path", "body"), [(p, each) for p in REAL for each in REAL[p]])
def test_a_test_that_asserts_is_not(path, body):
    assert names(path, body) == []


def test_an_old_test_is_not_named():
    assert names("test_a.py", "f(2)", before=TEMPLATES["test_a.py"] % "f(1)") == []


def test_a_rust_test_that_must_panic_asserts_that():
    assert without_assertion("a.rs", b"", b"#[test]\n#[should_panic]\nfn t() { f(); }\n") == []
