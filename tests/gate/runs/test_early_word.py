"""Which tests are run ahead of a long suite."""

from orchestrator.domain.test_results import Case, Outcome
from orchestrator.gate.runs.early_word import changed_names, nearest_tests

SOURCE = """\
LIMIT = 3

class Basket:
    def __init__(self):
        self.items = []

    def total_price(
        self,
    ):
        return sum(self.items)

def other():
    return 1
"""


def cases(*ids):
    filler = [f"test_rest.py::test_{number}" for number in range(40)]
    return [Case(test, Outcome.PASSED, test.partition("::")[0]) for test in (*filler, *ids)]


def test_a_change_bears_the_names_of_the_definitions_around_it():
    def names(old, new):
        return changed_names(SOURCE, SOURCE.replace(old, new))

    assert names("sum(", "max(") == {"Basket", "total_price"}
    assert names("        self.items = []\n", "") == {"Basket"}
    assert names("LIMIT = 3", "LIMIT = 4") == set()


def test_tests_that_bear_or_use_a_changed_name_go_first_and_alone():
    text = "def test_pay():\n    assert b.total_price()\n\ndef test_empty():\n    assert not b\n"
    suite = cases(
        "test_shop.py::test_pay", "test_shop.py::test_empty", "test_x.py::TotalPriceTests::test_a"
    )
    assert nearest_tests(suite, {"total_price"}, ["shop.py"], {"test_shop.py": text}) == [
        "test_x.py::TotalPriceTests::test_a",
        "test_shop.py::test_pay",
    ]


def test_without_a_name_a_tenth_of_the_suite_at_most_comes_from_the_files_named_alike():
    suite = cases(*(f"test_shop.py::test_{number}" for number in range(60)))
    assert nearest_tests(suite, set(), ["src/shop.py"], {}) == [
        f"test_shop.py::test_{number}" for number in range(10)
    ]
    assert nearest_tests(suite, set(), ["src/stock.py"], {}) == []
