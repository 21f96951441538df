"""A settings file with made-up values in place of its secret ones. Pure.

A value is kept only if neither its name nor its shape suggests a secret. Comments are dropped,
since people keep their other keys in them.
"""

import base64
import hashlib
import io
import json
import re

from dotenv.parser import parse_stream

_SECRET_NAME = re.compile(
    r"KEY|SECRET|TOKEN|PASS|PWD|(^|_)PW($|_)|AUTH(?!OR($|S|_))|CRED|SALT|PEPPER|PRIVATE|SIGN|CERT"
    r"|WEBHOOK|COOKIE|SESSION|LICEN[CS]E|MNEMONIC|SEED|(^|_)(PIN|PAT|SID|JWT|HASH|CODE)($|_)",
    re.IGNORECASE,
)
_NAMES_A_SETTING = re.compile(
    r"_(MINUTES|SECONDS|HOURS|DAYS|TTL|AGE|TIMEOUT|LIFETIME|EXPIRY|EXPIRES?(_IN)?|LENGTH|SIZE|PORT"
    r"|ALGORITHM|BACKEND|DRIVER|PROVIDER|ENABLED|DISABLED|SECURE|TYPE|NAME|HOST|DOMAIN|PATH|FILE"
    r"|DIR|PREFIX|HEADER|METHOD|MODE|ISSUER|AUDIENCE)$|^(LANGUAGE|COUNTRY|CURRENCY)_CODE$",
    re.IGNORECASE,
)
_SWITCH = re.compile(r"true|false|yes|no|on|off|null|none|[01]|\$\{\w+\}|", re.IGNORECASE)
_HOST = r"[\w.${}-]{0,200}(?::[\d$][\w{}]{0,40})?"
_ADDRESS = re.compile(
    rf"""([\w+:]{{1,40}}://)(?:([^/:\s"']*)(?::([^\s"']*))?@)?({_HOST}(?:,{_HOST}(?=[/,]))*)"""
    r"""(/[\w./%+${}-]*|)(\?[^\s"';,]*|)(?=$|[\s"'\]]|,\s*\w+://)"""
)
_PART_OF_AN_ADDRESS = re.compile(r"engine|driver|host|db_?name|database|user(name)?")
_LISTS_SECRETS = re.compile(r"(token|key|password|code)s$", re.IGNORECASE)
_PUBLIC_ADDRESS = re.compile(
    r"https?://(localhost|127\.0\.0\.1|([a-z]+\.)?example\.(com|org|net)"
    r"|(accounts\.google|oauth2\.googleapis)\.com)(:\d+)?(/[\w./-]*)?"
)
_WORD = re.compile(r"[A-Z]{0,15}\d{0,5}|[a-z]{0,20}(?:[A-Z][a-z]{2,15})*\d{0,5}[a-z]{0,2}")
_NPM_LOGIN = re.compile(r"_(auth(Token)?|password)|\b(key|cert|otp|token)\s*$", re.IGNORECASE)
_OF_A_PERMISSION = {"name", "codename", "content_type", "permissions"}
_SHORTEST, _LONGEST = 12, 128
_LONGEST_SETTING = 2_000
ANY_SECRET_KEY = "stand-in-".ljust(50, "x")


class StandIns:
    """Equal secrets get equal stand-ins, so a password still matches the address that holds it."""

    def __init__(self) -> None:
        self._by_value: dict[str, str] = {}

    @property
    def replaced(self) -> set[str]:
        return set(self._by_value)

    def in_dotenv(self, text: str) -> str:
        lines = []
        for binding in parse_stream(io.StringIO(text)):
            if binding.key and binding.value is not None:
                value = self._in_variable(binding.key, binding.value)
                written = binding.original.string.strip()
                is_as_written = value == binding.value and "#" not in written
                lines.append(written if is_as_written else f"{binding.key}={_quoted(value)}")
        return "".join(f"{line}\n" for line in lines)

    def in_npmrc(self, text: str) -> str:
        lines = []
        for line in text.splitlines():
            name, equals, value = (part.strip() for part in line.partition("="))
            if equals and not name.startswith(("#", ";")):
                is_login = _NPM_LOGIN.search(name)
                lines.append(
                    f"{name}={self._made_up(value) if is_login else self._harmless('', value)}"
                )
        return "".join(f"{line}\n" for line in lines)

    def in_json(self, text: str) -> str:
        """Its names follow no convention, so every value counts as a secret."""
        value = json.loads(text)
        if isinstance(value, list):
            return json.dumps(list(map(self._in_json_entry, value)), indent=2)
        return json.dumps(self._in_json_value(value), indent=2)

    def _in_json_entry(self, entry: object) -> object:
        """Django's fixture of groups and permissions is secret only by its name, auth.json."""
        match entry:
            case {"model": "auth.group" | "auth.permission", "fields": dict(fields), **rest}:
                is_usual = rest.keys() <= {"pk"} and fields.keys() <= _OF_A_PERMISSION
                if is_usual and _is_plain([*rest.values(), *fields.values()]):
                    return entry
        return self._in_json_value(entry)

    def _in_variable(self, name: str, value: str) -> str:
        if not (login := _login_in(value)):
            return self._harmless(name, value)
        changed = {
            self._json_key(key, name): self._in_login(name, key, login[key]) for key in login
        }
        return json.dumps(changed)

    def _in_login(self, variable: str, key: str, value: object) -> object:
        """It keeps what an address would."""
        if _is_part_of_an_address(key, value):
            return value
        if _SECRET_NAME.search(variable) or _SECRET_NAME.search(key):
            return self._in_json_value(value)
        if isinstance(value, str):
            return self._by_shape(value)
        return value if _is_words(str(value)) else self._in_json_value(value)

    def _in_json_value(self, value: object, name: str = "") -> object:
        if isinstance(value, dict):
            return {
                self._json_key(key, name): self._in_json_value(inner, key)
                for key, inner in value.items()
            }
        if isinstance(value, list):
            return [self._in_json_value(each) for each in value]
        if not isinstance(value, str):
            return value if value is None or isinstance(value, bool) else 1
        if _PUBLIC_ADDRESS.fullmatch(value):
            return self._by_shape(value)
        if scheme := re.match(r"[a-z+]{2,20}://", value):  # a webhook's host or path is its secret
            return f"{scheme[0]}{self._made_up(value)[:_SHORTEST]}.invalid"
        return value if _SWITCH.fullmatch(value) else self._made_up(value)

    def _json_key(self, key: str, parent: str) -> str:
        """A table may have secrets for its keys."""
        is_name = key.isidentifier() and not _LISTS_SECRETS.search(parent)
        return self._word(key) if is_name else self._made_up(key)

    def _harmless(self, name: str, value: str) -> str:
        if _SWITCH.fullmatch(value):
            return value
        if len(value) > _LONGEST_SETTING:
            return self._made_up(value)
        is_secret = _SECRET_NAME.search(name) and not _NAMES_A_SETTING.search(name)
        if is_secret and not _ADDRESS.fullmatch(value):
            return self._made_up(value)
        return self._by_shape(value)

    def _by_shape(self, value: str) -> str:
        rest = _ADDRESS.sub("", value)
        if (
            "://" in rest
            or not _is_words(rest)
            or re.search(r"(password|pwd|secret|token|key)\W*[=:]", rest, re.I)
        ):
            return self._made_up(value)
        if re.search(r"\S:\S+@", rest):  # a login without a scheme
            return self._made_up(value)
        return _ADDRESS.sub(self._address, value)

    def _address(self, found: re.Match[str]) -> str:
        scheme, user, password, host, path, query = found.groups()
        login = ""
        if user is not None:
            login = self._word(user)
            login += f":{self._harmless('PASSWORD', password)}@" if password is not None else "@"
        path = "/".join(map(self._word, path.split("/")))
        query = re.sub(r"(\w+)=([^&]*)", lambda p: f"{p[1]}={self._harmless(p[1], p[2])}", query)
        return f"{scheme}{login}{host}{path}{query if '=' in query else ''}"

    def _word(self, text: str) -> str:
        return text if _is_words(text) else self._made_up(text)

    def _made_up(self, value: str) -> str:
        """It has the value's length and alphabet, which programs often check, and no more of it."""
        if value not in self._by_value:
            length = min(max(len(value), _SHORTEST), _LONGEST)
            noise = hashlib.shake_256(str(len(self._by_value)).encode())
            if re.fullmatch(r"[0-9a-fA-F]{16,}", value):
                made = noise.hexdigest(length)[:length]
            elif re.fullmatch(r"[\w+/-]+={1,2}", value) and len(value) % 4 == 0:
                size = length * 3 // 4 - value.count("=")
                made = base64.b64encode(noise.hexdigest(size)[:size].encode()).decode()
            elif value.isdecimal():
                made = f"{len(self._by_value) + 1}".ljust(len(value), "0")[:_LONGEST]
            else:
                made = f"stand-in-{len(self._by_value) + 1}-".ljust(length, "x")
            self._by_value[value] = made
        return self._by_value[value]


def secrets_in_dotenv(text: str) -> set[str]:
    stand_ins = StandIns()
    stand_ins.in_dotenv(text)
    return stand_ins.replaced


def _login_in(value: str) -> dict[str, object] | None:
    """A JSON object with a host, and with no object or list in it."""
    try:
        found = json.loads(value) if len(value) <= _LONGEST_SETTING else None
    except (ValueError, RecursionError):
        return None
    if not (isinstance(found, dict) and "host" in found):
        return None
    return None if any(isinstance(each, dict | list) for each in found.values()) else found


def _is_part_of_an_address(key: str, value: object) -> bool:
    if key == "port":
        return bool(re.fullmatch(r"[0-9]{1,5}", str(value)))
    text = re.sub(r":[0-9]{1,5}$", "", str(value)) if key == "host" else str(value)
    is_plain = re.fullmatch(r"[\w.-]+", text) and _is_words(text)
    return bool(_PART_OF_AN_ADDRESS.fullmatch(key) and is_plain)


def _is_plain(value: object) -> bool:
    """A small number, ordinary words in any language, or lists of those."""
    if isinstance(value, list):
        return all(map(_is_plain, value))
    if isinstance(value, str):
        return _is_words("".join(each if each.isascii() else "e" for each in value))
    return value is None or (isinstance(value, int) and 0 <= value < 100_000)


def _is_words(text: str) -> bool:
    return all(map(_WORD.fullmatch, re.split(r"[\W_]+", text)))


def _quoted(value: str) -> str:
    is_bare = re.fullmatch(r"[\w@%+=:,./${}?-]*", value)
    return value if is_bare else '"{}"'.format(value.replace("\\", "\\\\").replace('"', '\\"'))
