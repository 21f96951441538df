"""Reading the errors of programs that miss a variable. Pure."""

import re
from dataclasses import replace

from orchestrator.environments.repairs.repair import Cause, Repair, RepairKind, in_project_file
from orchestrator.environments.repairs.situation import Situation
from orchestrator.environments.repairs.tracebacks import after_last_frame
from orchestrator.environments.repairs.usual_values import (
    SQL_ADDRESS,
    guessed_value,
    usual_value,
    with_own_database,
)
from orchestrator.environments.variables import may_be_set
from orchestrator.toolchains.python.requirement_lines import name_of
from orchestrator.workspace.withholding.stand_ins import ANY_SECRET_KEY

_VARIABLE = re.compile(
    r"(?:KeyError: '|key not found: \"|Set the |Missing environment variable:? |Config '"
    r"|(?:(?:define|set as) the e|E)nvironment variable \W?"
    r"|UndefinedValueError: |[Ee]nvironment variable not found: )([A-Z][A-Z0-9_]{2,})\b"
    r"|\b([A-Z][A-Z0-9]*_[A-Z0-9_]+)\W? (?:environment variable |env var |setting )?"
    r"(?:is not set|not set|must be set|is required|must not be empty)"
)
_FROM_ENVIRON = re.compile(r"\benviron\[|<frozen os>|\bos\.py")
_MAY_BE_A_VARIABLE = re.compile(rf"{_FROM_ENVIRON.pattern}|environ|ENV|Config '")
"""Of a KeyError. Settings that are read from variables raise one too."""
_ASKS = re.compile(r"\b(set|defined?|missing|required?|provided?)\b", re.IGNORECASE)
_REQUIRED_SETTING = re.compile(
    r"^(?:E\s+)?\s*(\w+)\n(?:E\s+)?\s+(?:[Ff]ield required|.*input_value='',)", re.MULTILINE
)
_SETTINGS_CLASS = re.compile(
    r"validation errors? for (\w*(?:Settings|Config)\w*|\w*Env(?:ironment|Vars)?\b)"
)
_MANY_SETTINGS = 5
_NO_ADDRESS = re.compile(
    r"Expected string or URL object, got None|Could not parse SQLAlchemy URL from string ''"
    r"|settings\.DATABASES is improperly configured"
    r"|sqlite3\.OperationalError: (near .*: syntax error|unrecognized token)"
    r"|Either 'SQLALCHEMY_DATABASE_URI' or 'SQLALCHEMY_BINDS' must be set"
)
_NO_ENGINE = "settings.DATABASES is improperly configured. Please supply the ENGINE"
_NO_DATABASE_NAME = re.compile(r"TEST_DATABASE_PREFIX \+ |Please supply the NAME")
_FROM_OBJECT = re.compile(r"""\.from_object\((?:os\.)?environ\[["'](\w+)""")
_NO_SECRET_KEY = re.compile(
    r"SECRET_KEY setting must not be empty|no secret key was set|secret key is required to use CSRF"
)
_FAILING_LINE = re.compile(r'^> (.*)|\.py(?::\d+:|", line \d+,) in \S+\n(.*)', re.MULTILINE)
_READ = re.compile(
    r"""(?:env|environ|environ\.get|config|env\.(?:str|bool|int))[(\[]\s*["'](\w+)["']"""
)
_SYNC_DRIVER = re.compile(r"^postgres(ql)?(\+psycopg2)?:")
_NO_BROKER = re.compile(r"/amqp/transport\.py(?s:.*)kombu\.exceptions\.OperationalError")
_OF_BOTO = {
    "NoRegionError: You must specify a region": ("AWS_DEFAULT_REGION",),
    "NoCredentialsError: Unable to locate": ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
}
"""Amazon's client asks for them even where a mock answers it."""
_ANY_VALUE_SERVES = re.compile(r"(\w+_)?(SECRET_KEY|JWT_SECRET|SESSION_SECRET|SECRET_KEY_BASE)")


def missing_variables(text: str, situation: Situation) -> list[Cause]:
    if _NO_BROKER.search(text):  # Celery lets this variable overrule its settings
        return [_variable("CELERY_BROKER_URL", "memory://")]
    if of_amazon := next((names for sign, names in _OF_BOTO.items() if sign in text), None):
        causes = [_variable(name, usual_value(name, ())) for name in of_amazon]
        return causes if situation.mostly_fails else [replace(c, repair=None) for c in causes]
    if "requires an async driver" in text and situation.mostly_fails:
        return _with_async_driver(situation)
    if _NO_ENGINE in text:  # no test of the database can run, however few those are
        situation = replace(situation, mostly_fails=True)
    names = [first or second for first, second in _VARIABLE.findall(text)[-1:]]
    settings = _REQUIRED_SETTING.findall(text)
    # A long error is cut at its start, which says whose fields they are.
    is_cut = len(settings) >= _MANY_SETTINGS and "validation error" not in text
    owner = _SETTINGS_CLASS.search(text)
    if owner or (is_cut and situation.mostly_fails):
        prefix = situation.prefix_of_class(owner[1]) if owner else ""
        # One in capitals is an alias, which gets no prefix.
        names = [name if name.isupper() else prefix + name.upper() for name in settings]
    elif _NO_ADDRESS.search(text) and situation.mostly_fails:
        read = situation.settings.variable_of_setting.values()
        known = filter(SQL_ADDRESS.fullmatch, (*situation.values, *read))
        names = [next(known, "DATABASE_URL")]
    elif _NO_SECRET_KEY.search(text):
        name = situation.settings.variable_of_setting.get("SECRET_KEY", "SECRET_KEY")
        return [_variable(name, situation.values.get(name) or ANY_SECRET_KEY)]
    elif "KeyError" in text and not _MAY_BE_A_VARIABLE.search(text):
        return []
    if "in <module>" in text:  # no test of that file can run without it
        situation = replace(situation, mostly_fails=True)
    causes = []
    for name in names:
        if name in situation.given and f"KeyError: '{name}'" in text:
            causes += [_removed_variable(name)] if _FROM_ENVIRON.search(text) else []
            continue
        is_secret = name in situation.withheld or _ANY_VALUE_SERVES.fullmatch(name)
        # Where most tests pass without it, they may well depend on its absence.
        usual = _usual(name, situation) if situation.mostly_fails else None
        value = situation.values.get(name) or usual or (ANY_SECRET_KEY if is_secret else None)
        guessed = _guessed_variable(name, situation, _is_only_a_condition(name, text))
        causes.append(_variable(name, value) if value else guessed)
    return causes


def flask_settings(text: str, situation: Situation) -> list[Cause]:
    """Before any value from the project's files, which may name the settings for production."""
    asked, for_tests = _FROM_OBJECT.search(text), situation.settings.class_for_tests
    if not (asked and for_tests and f"KeyError: '{asked[1]}'" in text):
        return []
    return [_variable(asked[1], for_tests)]


def unnamed_database(text: str, situation: Situation) -> list[Cause]:
    """Django fails on the name, and would then fail on the host or the user."""
    if not (situation.mostly_fails and _NO_DATABASE_NAME.search(text)):
        return []
    return [
        _variable(name, situation.values.get(name) or ("localhost" if key == "HOST" else "test"))
        for name, key in situation.settings.database_keys.items()
        if name not in situation.given
    ]


def _usual(name: str, situation: Situation) -> str | None:
    """A database's driver may come with another package, and stand only in the lockfile."""
    locked = {*situation.declared, *filter(None, map(name_of, situation.pins))}
    value = usual_value(name, situation.declared) or usual_value(name, locked)
    return value and with_own_database(value, situation.services)


def _guessed_variable(name: str, situation: Situation, may_be_empty: bool = False) -> Cause:
    cause, value = _variable(name, None), guessed_value(name)
    if value is None or not (situation.mostly_fails and may_be_set(name)):
        return cause
    repair = Repair(RepairKind.VARIABLE, name, "" if may_be_empty else value, is_guess=True)
    return replace(cause, repair=repair)


def _is_only_a_condition(name: str, text: str) -> bool:
    """As in `if env("SENTINELS"):`, where any text would turn on what the tests can do without."""
    condition = rf"""\s*(el)?if (os\.environ|env|env\.str|config)[(\[]["']{name}["'][)\]]:\s*"""
    lines = (found[1] or found[2] for found in _FAILING_LINE.finditer(text))
    return any(re.fullmatch(condition, line) for line in lines)


def _with_async_driver(situation: Situation) -> list[Cause]:
    addresses = (
        (n, _SYNC_DRIVER.subn("postgresql+asyncpg:", v)) for n, v in situation.values.items()
    )
    changed = {name: value for name, (value, count) in addresses if count}
    if not changed or "asyncpg" not in situation.declared:
        return []
    name = max(changed, key=lambda each: "TEST" in each)
    return [replace(_variable(name, changed[name]), text=f"{name} names no async driver.")]


def variable_asked_for(text: str, situation: Situation) -> list[Cause]:
    """In the project's own words, so it counts only if a file of the project has the value."""
    if "AssertionError" in text:
        return []
    # Python indents the source lines of a traceback, and not the message.
    message = re.sub(r"(?m)^    .*", "", after_last_frame(text)[-1_000:])
    names = re.findall(r"\b[A-Z][A-Z0-9]*_[A-Z0-9_]+", message) if _ASKS.search(message) else []
    name = next((name for name in names if name in situation.values), None)
    return [_variable(name, situation.values[name])] if name else []


def setting_in_message(text: str, situation: Situation) -> list[Cause]:
    """As where a package refuses a setting that is `None` because its variable is not set."""
    if not (situation.mostly_fails and "ImproperlyConfigured: " in text):
        return []
    words = re.findall(r"\b[A-Z][A-Z0-9_]+\b", text.rpartition("ImproperlyConfigured: ")[2][:500])
    read = filter(None, map(situation.settings.variable_of_setting.get, words))
    unset = [name for name in read if name not in situation.given]
    return [_with_any_value(name, situation) for name in unset[:1]]


def _with_any_value(name: str, situation: Situation) -> Cause:
    value = situation.values.get(name) or _usual(name, situation)
    return _variable(name, value) if value else _guessed_variable(name, situation)


def variable_in_failing_line(text: str, situation: Situation) -> list[Cause]:
    """As in `int(os.getenv("PORT"))`, whose error says `None` and names no variable."""
    if not (situation.mostly_fails and re.search(r"(?<!Assertion)Error: .*\bNone", text)):
        return []
    lines = (found[1] or found[2] for found in _FAILING_LINE.finditer(text))
    names = [name for line in lines for name in _READ.findall(line) if name.isupper()][-1:]
    return [_with_any_value(name, situation) for name in names]


def _removed_variable(name: str) -> Cause:
    return Cause(
        f"The variable {name} is set when the tests start, and gone when they read it.",
        "A test or the test command removes it. In a test, remove it with `monkeypatch.delenv` or "
        "`mock.patch.dict`, which put it back.",
    )


def _variable(name: str, value: str | None) -> Cause:
    repair = Repair(RepairKind.VARIABLE, name, value) if value else None
    remedy = in_project_file("env", {name: value or "a value for tests"})
    return Cause(f"The variable {name} is not set.", remedy, repair)
