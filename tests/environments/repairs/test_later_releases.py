"""Which errors make the install go back to the releases of the last commit."""

from datetime import date

import pytest

from orchestrator.environments.repairs.later_releases import later_release_causes, python_as_of
from orchestrator.environments.repairs.situation import Situation

DAY = date(2024, 3, 31)
SHOP = Situation(is_own_module={"shop"}.__contains__, defines={"Cart", "add"}.__contains__)


def traceback(*places, error):
    paths = (p if p.endswith(".py") else f"/deps/site-packages/{p}/core.py" for p in places)
    return "".join(f"{path}:1: in <module>\n    run()\n" for path in paths) + f"E   {error}\n"


@pytest.mark.parametrize(
    ("places", "error", "is_between_packages"),
    [
        (("app.py", "orm"), "ImportError: cannot import name 'Row' from 'driver'", True),
        (("app.py", "orm"), "AttributeError: module 'driver' has no attribute 'Row'", True),
        (("app.py", "orm", "driver"), "TypeError: an unexpected keyword 'loop'", True),
        (("app.py", "orm", "pydantic"), "pydantic.errors.PydanticUserError: no", True),
        (("app.py", "orm", "driver"), "UserWarning: Row will be removed", True),
        (("app.py", "orm"), "TypeError: an unexpected keyword 'raw'", False),
        (("app.py", "numpy"), "AttributeError: module 'numpy' has no attribute 'float'", False),
        (("_pytest", "app.py", "pydantic"), "pydantic.errors.PydanticImportError: moved", False),
        (("orm", "app.py"), "ImportError: cannot import name 'A' (/site-packages/orm.py)", False),
    ],
)
def test_whose_code_fails_on_the_later_release(places, error, is_between_packages):
    (cause,) = later_release_causes(traceback(*places, error=error), DAY, SHOP)

    assert cause.repair.hides_a_fault is not is_between_packages
    assert error in cause.text and cause.remedy.endswith('python_packages_as_of: "2024-03-31"')


@pytest.mark.parametrize(
    ("places", "error"),
    [
        (("pytest_django",), "ImportError: No module named 'shop.settings'"),
        (("app.py",), "TypeError: add() takes 2 arguments"),
        (("app.py",), "TypeError: add() got an unexpected keyword argument 'tax'"),
        (("app.py",), "TypeError: Cart.__init__() got an unexpected keyword argument 'tax'"),
        (("app.py",), "AttributeError: 'Cart' object has no attribute 'tax'"),
        (("app.py",), "AttributeError: 'NoneType' object has no attribute 'tax'"),
        (("app.py",), "AttributeError: module 'os' has no attribute 'tax'"),
        (("app.py",), "TypeError: __init__() got an unexpected keyword argument 'tax'"),
        (("app.py",), "AttributeError: 'str' object has no attribute 'tax'"),
        (("app.py",), "AttributeError: module 'shop.cart' has no attribute 'tax'"),
        (("app.py", "orm", "driver"), "OperationalError: no such table"),
        (("app.py", "requests", "urllib3"), "TypeError: expected string"),
        (("app.py", "mock"), "AttributeError: module 'shop.cart' has no attribute 'total'"),
    ],
)
def test_other_errors_say_nothing_of_releases(places, error):
    assert later_release_causes(traceback(*places, error=error), DAY, SHOP) == []


@pytest.mark.parametrize(
    "error",
    [
        "TypeError: String.__init__() got an unexpected keyword argument 'convert_unicode'",
        "TypeError: send_file() got an unexpected keyword argument 'attachment_filename'",
        "AttributeError: 'Flask' object has no attribute 'before_first_request'",
        "AttributeError: module 'numpy' has no attribute 'float'",
    ],
)
def test_own_code_that_uses_what_a_package_dropped_is_at_fault(error):
    (cause,) = later_release_causes(traceback("app.py", error=error), DAY, SHOP)

    assert cause.repair.hides_a_fault and not cause.is_environment
    assert cause.remedy.endswith('python_packages_as_of: "2024-03-31"')


def test_old_releases_get_a_python_that_they_have_wheels_for():
    assert [python_as_of(date(year, 6, 1)) for year in (2019, 2022, 2023)] == ["3.7", "3.10", None]
