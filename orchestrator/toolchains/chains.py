"""Rewriting `a && b`, so that each part runs whatever the one before it did.

Otherwise one test that is always red would keep everything after it from guarding anything. Only
the chain whose status is the command's own is rewritten: anywhere else `&&` is a condition.
"""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from orchestrator.support.text import clamp, one_line
from orchestrator.toolchains.shell import helpers

if TYPE_CHECKING:
    from tree_sitter import Node

_NAME_LIMIT = 200
# The grammar nests these in another order than the shell does, so only their tokens are used.
_FLATTENED = ("list", "pipeline", "redirected_statement", "negated_command")
_GROUPS = ("subshell", "compound_statement")
_UNCLEAR = ("function_definition", "heredoc_redirect")
_SETTERS = ("declaration_command", "unset_command", "for_statement", "&")
_CHANGES_SHELL = frozenset((
    "cd", "pushd", "popd", "source", ".", "set", "shopt", "eval", "trap", "umask", "ulimit", "read",
    "alias", "wait", "builtin", "command", "nvm", "conda", "mamba", "micromamba", "deactivate",
))  # fmt: skip
_LEAVES_SHELL = frozenset(("exit", "exec", "return"))
_CONDITIONS = frozenset(
    ("test", "[", "grep", "egrep", "fgrep", "which", "type", "hash", "false", "ls", "stat")
)


def run_every_part(command: str) -> str:
    """`command` for the gate. It is unchanged if it holds no chain, or if in doubt."""
    rewritten = rewrite_chain(command)
    if rewritten is None:
        return command
    owner = shlex.quote(f"`{_name(command)}`")
    return f"{helpers('chain.sh')['chain.sh']}council_owner={owner}\n{rewritten}"


def id_of_part(part: str, command: str) -> str:
    """Of the case that stands for a part's exit status, as `helpers/chain.sh` words it."""
    return f"`{_name(part)}` in `{_name(command)}`"


def rewrite_chain(command: str) -> str | None:
    """Needs `helpers/chain.sh` and $council_owner. The last part gets $council_arguments."""
    if "&&" not in command:
        return None
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    source = command.encode(errors="replace")
    root = Parser(Language(tree_sitter_bash.language())).parse(source).root_node
    if root.has_error or any(map(_is_unclear, _descendants(root))):
        return None
    rewriter = _Rewriter(source, has_options="set" in _programs(_descendants(root)))
    try:
        rewritten = rewriter.block(root)
    except RecursionError:
        return None
    before, after = source[: root.start_byte].decode(), source[root.end_byte :].decode()
    return rewritten and before + rewritten + after


class _Rewriter:
    """Each method gives the new text of its nodes, or None if they stay as they are."""

    def __init__(self, source: bytes, *, has_options: bool) -> None:
        self._source = source
        self._has_options = has_options

    def block(self, block: "Node") -> str | None:
        """A script, or what stands in parentheses or braces."""
        statements = [node for node in block.named_children if node.type != "comment"]
        if not statements:
            return None
        last = statements[-1]
        if last.next_sibling and last.next_sibling.type == "&":
            return None
        rewritten = self._chain(list(_tokens(last)), is_top=block.parent is None)
        return rewritten and self._replaced(block.start_byte, block.end_byte, last, rewritten)

    def _chain(self, tokens: Sequence["Node"], *, is_top: bool) -> str | None:
        *earlier, last = parts = _split(tokens)
        if not earlier:
            return self._inner(last)
        if not all(parts) or not self._can_go_on(parts):
            return None
        if not any(_is_check(part) for part in earlier):
            inner = self._inner(last)
            return inner and self._text(tokens[0].start_byte, last[0].start_byte) + inner
        calls = [self._call(part) for part in earlier]
        calls.append(self._recorded("council_part", last) + '"${council_arguments-}"' * is_top)
        return f"{{ set +e; council_failed=0; {' && '.join(calls)}; council_result $?; }}"

    def _can_go_on(self, parts: Sequence[Sequence["Node"]]) -> bool:
        has_fallback = any(token.type == "||" for part in parts[1:] for token in part)
        # It would end the shell with a status of its own, and an earlier failure would be lost.
        leaves = any(_programs(_in_this_shell(part)) & _LEAVES_SHELL for part in parts[1:-1])
        # The new chain switches `set -e` off, which a block of several commands may rely on.
        needs_options = self._has_options and any(
            token.type in _GROUPS or token.type.endswith("_statement") for token in parts[-1]
        )
        return not (has_fallback or leaves or needs_options)

    def _call(self, part: Sequence["Node"]) -> str:
        if _changes_shell(part):
            return self._text(part[0].start_byte, part[-1].end_byte)
        return self._recorded("council_part" if _is_check(part) else "council_guard", part)

    def _recorded(self, function: str, part: Sequence["Node"]) -> str:
        text = self._text(part[0].start_byte, part[-1].end_byte)
        return f"{function} {shlex.quote(_name(text))} {shlex.quote(self._inner(part) or text)}"

    def _inner(self, part: Sequence["Node"]) -> str | None:
        """A chain in parentheses or braces that make up the whole part."""
        return self.block(part[0]) if len(part) == 1 and part[0].type in _GROUPS else None

    def _replaced(self, start: int, end: int, node: "Node", text: str) -> str:
        return self._text(start, node.start_byte) + text + self._text(node.end_byte, end)

    def _text(self, start: int, end: int) -> str:
        return self._source[start:end].decode()


def _name(text: str) -> str:
    return one_line(clamp(text, _NAME_LIMIT))


def _tokens(node: "Node") -> Iterator["Node"]:
    if node.type in _FLATTENED:
        for child in node.children:
            yield from _tokens(child)
    elif node.type != "comment":
        yield node


def _split(tokens: Sequence["Node"]) -> list[list["Node"]]:
    parts: list[list[Node]] = [[]]
    for token in tokens:
        if token.type == "&&":
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _is_unclear(node: "Node") -> bool:
    """Also `$?`, `$1` and the like, which mean something else inside a function."""
    name = (node.text or b"") if node.type == "variable_name" else b""
    is_special = node.type == "special_variable_name" or name.isdigit() or name == b"PIPESTATUS"
    return is_special or node.type in _UNCLEAR


def _is_check(part: Sequence["Node"]) -> bool:
    """Whether the rest of the chain makes sense after this part has failed."""
    programs = _programs(node for token in part for node in _descendants(token))
    only_asks = programs <= _CONDITIONS or part[0].type in ("!", "test_command")
    return not only_asks and not _changes_shell(part)


def _changes_shell(part: Sequence["Node"]) -> bool:
    nodes = list(_in_this_shell(part))
    assigns = any(
        node.type == "variable_assignment" and node.parent and node.parent.type != "command"
        for node in nodes
    )
    sets = any(node.type in _SETTERS for node in nodes)
    return assigns or sets or bool(_programs(nodes) & (_CHANGES_SHELL | _LEAVES_SHELL))


def _in_this_shell(nodes: Sequence["Node"]) -> Iterator["Node"]:
    for node in nodes:
        if node.type not in ("subshell", "command_substitution"):
            yield node
            yield from _in_this_shell(node.children)


def _descendants(root: "Node") -> Iterator["Node"]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += node.children


def _programs(nodes: Iterable["Node"]) -> set[str]:
    names = (node.text or b"" for node in nodes if node.type == "command_name")
    return {name.decode().strip("\"'\\") for name in names}
