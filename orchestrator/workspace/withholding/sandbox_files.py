"""Files that tests need and that no snapshot holds. Blocks.

They are written into each offline container. As they are in no tree, no reader, install or patch
ever has them.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.domain.trees import Omission, Snapshot, TreeId
from orchestrator.workspace.location import is_repository
from orchestrator.workspace.storage.entries import EXECUTABLE, FILE, SYMLINK, folders_of, parents
from orchestrator.workspace.storage.git import repository_at
from orchestrator.workspace.trees import TreeStore
from orchestrator.workspace.withholding.exclusions import MIB, SECRET, in_mib, is_generated
from orchestrator.workspace.withholding.marks import Marks
from orchestrator.workspace.withholding.stand_ins import ANY_SECRET_KEY, StandIns

_AMONG_TESTS = re.compile(
    r"(^|/)(_*tests?_*|testing|specs?|test[_-]?(data|certs?|keys|files)|_*fixtures_*)/",
    re.IGNORECASE,
)
_KEY_OR_CERTIFICATE = re.compile(
    r".*\.(pem|key|p12|pfx|p8|jks|keystore|keytab)|(.*/)?(id_[a-z0-9_]+)",
    re.IGNORECASE,
)
_DOTENV = re.compile(r"(.*/)?(\.env([.-][\w.-]+)?|[\w.-]+\.env)")
_FOR_DEPLOYMENT = re.compile(
    r"(?<![a-z])(prod|production|live|staging|release|deploy|deployment|infra|vault)(?![a-z])"
)
_TEMPLATE = re.compile(
    r"^(?P<folder>.*/)?((\.|dot)?env(?P<use>\.test|\.testing)?[._-](example|sample|template|dist)"
    r"|\.?(example|sample|template|dist)\.env)$"
)
_EMPTY_SECRET_KEY = re.compile(r"^(\w*SECRET_KEY)=[ \t'\"]*$", re.MULTILINE)
_SENTRY_ADDRESS = re.compile(r"^(export )?\w*SENTRY\w*_DSN=\W?http.*\n?", re.MULTILINE)
"""Sentry's failures to reach it would bury the tests' own errors."""
_COMMENTED_VALUE = re.compile(
    r"""^((?:export )?\w+=(?:"[^"\n]*"|'[^'\n]*'|[^\s"']*))[ \t]+#.*""", re.MULTILINE
)
"""Some readers would take the comment for a part of the value."""
_PUBLIC_BLOCK = re.compile(
    r"^-----BEGIN ((?:TRUSTED )?CERTIFICATE|(?:RSA )?PUBLIC KEY)-----\n[\w+/=\n]+-----END \1-----$",
    re.MULTILINE | re.ASCII,
)
_LARGEST_FILE = MIB // 2
_MOST_BYTES = 20 * MIB


@dataclass(frozen=True, slots=True)
class SandboxFiles:
    """Contents by path from the project's root."""

    contents: dict[str, bytes] = field(default_factory=dict)
    links: tuple[str, ...] = ()
    """Links that leave the project, and whose place some of `contents` take."""
    dangling: tuple[Omission, ...] = ()
    """The other links that leave the project, each with where it leads."""
    templates: dict[str, str] = field(default_factory=dict)
    """For each `.env` that is made from a file such as `.env.example`, that file."""

    def with_templates_of(self, store: TreeStore, tree: TreeId) -> "SandboxFiles":
        """A patch that needs a new variable adds it to the template."""
        contents = dict(self.contents)
        for path, template in self.templates.items():
            content = store.view(tree).read(template) or self.contents.get(template)
            if content and len(content) <= _LARGEST_FILE:
                plain = _COMMENTED_VALUE.sub(r"\1", _SENTRY_ADDRESS.sub("", _text(content)))
                filled = _EMPTY_SECRET_KEY.sub(rf"\1={ANY_SECRET_KEY}", plain)
                contents[path] = filled.encode()
        return replace(self, contents=contents)

    def without(self, paths: Collection[str]) -> "SandboxFiles":
        return replace(
            self,
            contents={path: text for path, text in self.contents.items() if path not in paths},
            templates={path: text for path, text in self.templates.items() if path not in paths},
        )

    @property
    def dotenv(self) -> dict[str, str]:
        found = (path for path in self.contents if _DOTENV.fullmatch(path))
        return {path: self.contents[path].decode(errors="replace") for path in found}


def sandbox_files(store: TreeStore, snapshot: Snapshot, outside: Sequence[Path]) -> SandboxFiles:
    """`outside` holds the folders that the operator lets links lead to."""
    contents = dict(_committed(store, snapshot))
    templates = _templates(store, snapshot, contents)
    links, dangling = [], []
    for path, target in _links_out(store, snapshot):
        if not any(target.is_relative_to(os.path.realpath(f.expanduser())) for f in outside):
            dangling.append(Omission(path, f"leads to {target}"))
        elif (copied := _copy_of(store, path, target)) is None:
            dangling.append(Omission(path, f"leads to more than {in_mib(_MOST_BYTES)} in {target}"))
        else:
            links.append(path)
            contents |= copied
    return SandboxFiles(contents, tuple(links), tuple(dangling), templates).with_templates_of(
        store, snapshot.tree
    )


def _committed(store: TreeStore, snapshot: Snapshot) -> Iterator[tuple[str, bytes]]:
    """As in the last commit, since people put their real values in the working copy."""
    root, rules, stand_ins = store.project.root, store.rules, StandIns()
    wanted = [
        each.path
        for each in snapshot.omitted
        if each.reason == SECRET and _tests_may_need(each.path)
        if not rules.secrets.was_added(each.path) and not rules.marked(each.path)
        if not rules.secrets.has_whole_path(root.as_posix(), each.path)
    ]
    room = _MOST_BYTES
    for path in wanted:
        content = _in_last_commit(root, path)
        if content is None or (room := room - len(content)) < 0:
            continue
        text = _text(content)
        if path.endswith(".npmrc"):
            yield path, stand_ins.in_npmrc(text).encode()
        elif _DOTENV.fullmatch(path):
            yield path, stand_ins.in_dotenv(text).encode()
        elif _is_json(path):
            with suppress(ValueError, RecursionError):
                yield path, stand_ins.in_json(text).encode()
        elif not _AMONG_TESTS.search(path):
            if public := _public_blocks(text):
                yield path, public.encode()
        elif b"-----BEGIN " in content or b"\0" in content:  # other text would not be masked
            yield path, content


def _public_blocks(pem: str) -> str:
    """Its certificates and public keys, without the text around them. Empty if it has more."""
    blocks = [f"{found[0]}\n" for found in _PUBLIC_BLOCK.finditer(pem)]
    return "".join(blocks) if len(blocks) == pem.count("-----BEGIN ") else ""


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def is_for_deployment(path: str) -> bool:
    return bool(_FOR_DEPLOYMENT.search(path.lower()))


def _is_json(path: str) -> bool:
    return path.lower().endswith(".json")


def _tests_may_need(path: str) -> bool:
    is_data = _KEY_OR_CERTIFICATE.fullmatch(path) or (_is_json(path) and _AMONG_TESTS.search(path))
    is_settings = _DOTENV.fullmatch(path) or posixpath.basename(path) == ".npmrc"
    return bool(is_data or is_settings) and not is_for_deployment(path)


def _in_last_commit(root: Path, path: str) -> bytes | None:
    """The file may lie in a submodule."""
    folders = sorted(("", *parents(path)), key=len, reverse=True)
    folder = next((each for each in folders if is_repository(root / each)), None)
    if folder is None:
        return None
    git, inner = repository_at(root / folder), path[len(folder) :].lstrip("/")
    listing = git.run("ls-tree", "-l", "-z", "HEAD", "--", f":(literal){inner}", accept=(0, 128))
    entry = listing.decode(errors="replace").split()[:4]
    if not entry or entry[0] not in (FILE, EXECUTABLE) or not entry[3].isdigit():
        return None
    (content,) = git.blobs([entry[2]]) if int(entry[3]) <= _LARGEST_FILE else [None]
    return content


def _templates(store: TreeStore, snapshot: Snapshot, given: Collection[str]) -> dict[str, str]:
    """`given` may hold some that are secret by their names, as template.env is."""
    paths = (*store.view(snapshot.tree).paths, *given)
    templates = sorted(set(filter(_TEMPLATE.fullmatch, paths)) - set(snapshot.ignored or ()))
    found = {_TEMPLATE.sub(r"\g<folder>.env\g<use>", each): each for each in reversed(templates)}
    taken = {*paths, *folders_of(paths)} if found else set()
    return {path: template for path, template in found.items() if path not in taken}


def _links_out(store: TreeStore, snapshot: Snapshot) -> Iterator[tuple[str, Path]]:
    root = Path(os.path.realpath(store.project.root))
    for path, entry in store.objects.files(snapshot.tree).items():
        if entry.mode == SYMLINK:
            target = Path(os.path.realpath(root / path))
            if not target.is_relative_to(root):
                yield path, target


def _copy_of(store: TreeStore, link: str, target: Path) -> dict[str, bytes] | None:
    """Without secret files or further links. None if it is too large."""
    found = [target] if target.is_file() else []
    for folder, folders, names in os.walk(target):
        folders[:] = [name for name in folders if name != ".git" and not is_generated(name)]
        found += [Path(folder, name) for name in names]
    marks, secrets = Marks(Path(target.anchor)), store.rules.secrets
    copied, room = {}, _MOST_BYTES
    for file in found:
        whole = file.relative_to(file.anchor).as_posix()
        is_secret = secrets.matches(whole) or marks.against(whole)
        if not is_secret and file.is_file() and not file.is_symlink() and os.access(file, os.R_OK):
            if (room := room - file.stat().st_size - 512) < 0:
                return None
            copied[posixpath.normpath(f"{link}/{file.relative_to(target)}")] = file.read_bytes()
    return copied
