"""Which files must reach no model and no container."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable

DEFAULT_PATTERNS = (
    ".env", ".env.*", ".env[-_~]*", "*.env", ".envrc", ".dev.vars",
    "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx", "*.ppk",
    "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*",
    ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials",
    "credentials", "credentials.json", "credentials.toml", "credentials.yml", "credentials.yaml",
    "secrets.json", "secrets.toml", "secrets.yml", "secrets.yaml", "service-account*.json",
    "*.tfstate", "*.tfstate.*", "*.tfvars", "*.tfvars.json", ".terraformrc", "*.tfrc.json",
    "kubeconfig", "*.kubeconfig", "kubeconfig.yml", "kubeconfig.yaml", "*.p8", "*.keytab", "*.ovpn",
    "client_secret*.json", "token.json", "auth.json", "*-adminsdk-*.json", "service_account*.json",
    "serviceaccountkey.json", "application_default_credentials.json", ".credentials.json",
    ".mcp.json", ".cursor/mcp.json", ".claude/settings.local.json", ".claude.json",
    "local.properties", "key.properties", "keystore.properties", ".gradle/gradle.properties",
    ".vault-token", ".vault_pass", ".vault_pass.txt", ".s3cfg", ".boto", ".my.cnf", ".dockercfg",
    "pip.conf", "pip.ini", "wp-config.php", "rclone.conf", ".secrets", ".m2/settings.xml",
    ".config/gh/hosts.yml", ".azure/*token*",
    ".ssh/*", ".aws/*", ".gnupg/*", ".kube/config", ".docker/config.json",
)  # fmt: skip
_TEMPLATES = (
    "*.example", "*.sample", "*.template", "*.dist", "*.pub", "example.env", "sample.env",
    ".env[-_]example", ".env[-_]sample", ".env[-_]template", ".env[-_]dist",
)  # fmt: skip
_AMBIGUOUS = ("auth.json", "token.json")
# With such a name, these are translations, schemas and compiled contracts.
_ORDINARY = re.compile(
    r"(^|/)(_?locales?|i18n|l10n|langs?|translations?|messages|schemas?|abis?)/([^/]+/){0,2}[^/]+\Z"
    r"|(^|/)Token\.json\Z"
)
_ABSOLUTE = re.compile(r"/[^/]+/[^/*]")
_ANY_NAME = "\0"
_SECRETS_FOLDER = re.compile(r"(^|/)\.?secrets/.*[^/]\Z", re.IGNORECASE | re.DOTALL)
_SOURCE = re.compile(  # a package may be called `secrets`, and nothing builds without it
    r".*\.(pyi?|go|rs|[cm]?[jt]sx?|vue|svelte|java|kts?|scala|cs|rb|php|exs?|swift|[ch](pp)?|cc"
    r"|dart|proto|tf|html|s?css|erb|haml|hbs|ejs|twig|heex|jinja2?|j2|tmpl|tpl|bazel|csproj)"
    r"|.*/(Cargo\.toml|go\.(mod|sum)|(package|tsconfig)\.json|pyproject\.toml|py\.typed|pom\.xml"
    r"|build\.gradle|BUILD|CMakeLists\.txt|README\.md)"
)
# What file managers, browsers and editors add to the name of a copy.
_COPY_MARK = re.compile(
    r"^(#|copy of )|(( -)? copy( \d+)?| ?\(\d+\)| \d+)+(?=\.|\Z)"
    r"|(\.(bak|backup|old|orig|save|tmp|copy|sw[a-p])\d*|\.~\d+~|[~#])+\Z",
    re.IGNORECASE,
)


def _originals(path: str) -> list[str]:
    """The files that this one may be a copy of. Vim adds a dot, and people drop one."""
    folder, slash, name = path.rpartition("/")
    original, marks = _COPY_MARK.subn("", name)
    names = (original, f".{original}", original.removeprefix(".")) if marks else ()
    return [folder + slash + each for each in names]


def _matcher(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)", re.IGNORECASE)


class SecretFiles:
    """A pattern without a slash matches a file's name; one with a slash, the end of its path."""

    def __init__(
        self, patterns: Iterable[str] = DEFAULT_PATTERNS, exemptions: Iterable[str] = ()
    ) -> None:
        patterns = tuple(patterns)
        self._secret = _Patterns(patterns)
        self._surely_secret = _Patterns(each for each in patterns if each not in _AMBIGUOUS)
        self._exempt = _Patterns(exemptions)
        added = patterns[len(DEFAULT_PATTERNS) :]
        self._added = _Patterns(added)
        self._whole_paths = {each: _Patterns([each]) for each in added if "/" in each}
        self._template = _Patterns(_TEMPLATES)
        # Whoever lists `.env.dist` or `*.sample` means it.
        self._secret_template = _Patterns(filter(self._template.match, patterns))

    def matches(self, path: str) -> bool:
        """`path` is relative to the root, with forward slashes. `.git` can never be exempt."""
        if _SECRETS_FOLDER.search(path) and not (
            _SOURCE.fullmatch(path) or self._template.match(path) or self.exempts(path)
        ):
            return True
        return self.lists(path)

    def lists(self, path: str) -> bool:
        """By the patterns alone, so `path` may begin above the root."""
        if is_git_metadata(path) or self._lists_name(path):
            return True
        return any(map(self._lists_name, _originals(path))) and not self.exempts(path)

    def _lists_name(self, path: str) -> bool:
        secret = self._surely_secret if _ORDINARY.search(path) else self._secret
        if not secret.match(path) or self.exempts(path):
            return False
        return not self._template.match(path) or self._secret_template.match(path)

    def was_added(self, path: str) -> bool:
        """Whether one of the user's own patterns, which follow the default ones, matches."""
        return self._added.match(path)

    def has_whole_path(self, root: str, path: str) -> bool:
        """Whether one of those matches from above the root.

        `data/` means a folder in the project, although the project may lie in one of that name.
        """
        name = f"/{root.rpartition('/')[2]}/".lower()
        return any(
            _ABSOLUTE.match(text)
            or (name in f"/{text.lower()}" and not each.match(f"{root}/{_ANY_NAME}"))
            for text, each in self._whole_paths.items()
            if each.match(f"{root}/{path}")
        )

    def is_template(self, path: str) -> bool:
        return self._template.match(path)

    def exempts(self, path: str) -> bool:
        return self._exempt.match(path)


def is_git_metadata(path: str) -> bool:
    return "/.git/" in f"/{path.lower()}/"


class _Patterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        cleaned = [
            (pattern + "*" if pattern.endswith("/") else pattern)
            .removeprefix("**/")
            .removeprefix("./")
            .removeprefix("/")
            for pattern in patterns
        ]
        cleaned += [pattern.replace("/**/", "/") for pattern in cleaned if "/**/" in pattern]
        self._names = _matcher(pattern for pattern in cleaned if "/" not in pattern)
        self._paths = _matcher(f"*/{pattern}" for pattern in cleaned if "/" in pattern)

    def match(self, path: str) -> bool:
        return bool(self._names.match(path.rpartition("/")[2]) or self._paths.match(f"/{path}"))
