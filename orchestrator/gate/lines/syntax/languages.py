"""What each language's grammar calls its statements, and the text that stands in for one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tree_sitter


def _types(names: str) -> frozenset[str]:
    return frozenset(names.split())


@dataclass(frozen=True, slots=True, kw_only=True)
class Language:
    """Each set holds types of tree-sitter nodes. In a template, `%s` is the original text."""

    name: str
    grammar: str
    """The module and function that give it."""
    blocks: frozenset[str]
    """Each of their children is a statement."""
    clauses: frozenset[str]
    """Statements, wherever they stand."""
    lists: frozenset[str]
    """Written with one entry a line, each entry counts as a statement."""
    scopes: frozenset[str]
    """Declarations that hold statements."""
    declarations: frozenset[str]
    imports: frozenset[str]
    conditionals: frozenset[str]
    loops: frozenset[str]
    keywords_only: frozenset[str]
    """Their own text, such as `else`, says nothing."""
    bindings: Mapping[str, tuple[str, str]]
    """For each type that gives a name a value, the fields of the two."""
    removed: bytes
    never: bytes = b"(%s) && false"
    always: bytes = b"(%s) || true"
    negated: bytes = b"!(%s)"
    emptied: bytes
    """An expression's type, without its value."""
    swaps: Mapping[bytes, bytes] = field(default_factory=dict)
    """Operators and words, besides those that all four languages share."""
    is_compiled: bool = False


PYTHON = Language(
    name="python",
    grammar="tree_sitter_python.language",
    blocks=_types("module block decorated_definition"),
    clauses=_types("elif_clause else_clause except_clause finally_clause"),
    lists=_types("dictionary list set tuple"),
    scopes=_types("function_definition class_definition"),
    declarations=_types("type_alias_statement future_import_statement"),
    imports=_types("import_statement import_from_statement"),
    conditionals=_types("if_statement elif_clause"),
    loops=_types("for_statement while_statement"),
    keywords_only=_types("else_clause try_statement finally_clause pass_statement ellipsis"),
    bindings={"assignment": ("left", "right")},
    removed=b"pass",
    never=b"(%s) and False",
    always=b"(%s) or True",
    negated=b"not (%s)",
    emptied=b"((%s), None)[1]",
    swaps={
        b"True": b"False", b"False": b"True", b"and": b"or", b"or": b"and", b"is": b"is not",
        b"in": b"not in", b"//": b"*",
    },
)  # fmt: skip
JAVASCRIPT = Language(
    name="javascript",
    grammar="tree_sitter_javascript.language",
    blocks=_types("program statement_block class_body switch_body"),
    clauses=_types("else_clause catch_clause finally_clause"),
    lists=_types("object array jsx_element"),
    scopes=_types(
        "function_declaration generator_function_declaration class_declaration method_definition "
        "abstract_class_declaration internal_module"
    ),
    declarations=_types(
        "interface_declaration type_alias_declaration enum_declaration ambient_declaration "
        "function_signature method_signature abstract_method_signature index_signature "
        "export_statement hash_bang_line decorator"
    ),
    imports=_types("import_statement"),
    conditionals=_types("if_statement"),
    loops=_types("for_statement for_in_statement while_statement do_statement"),
    keywords_only=_types(
        "else_clause try_statement finally_clause switch_default empty_statement statement_block"
    ),
    bindings={
        "variable_declarator": ("name", "value"),
        "field_definition": ("property", "value"),
        "public_field_definition": ("name", "value"),
    },
    removed=b";",
    emptied=b"[%s, undefined][1]",
    swaps={b"===": b"!==", b"!==": b"==="},
)
TYPESCRIPT = replace(
    JAVASCRIPT,
    grammar="tree_sitter_typescript.language_typescript",
    emptied=b"([%s, undefined][1] as any)",
)
GO = Language(
    name="go",
    grammar="tree_sitter_go.language",
    blocks=_types("source_file block statement_list"),
    clauses=_types("if_statement expression_case type_case communication_case default_case"),
    lists=_types("literal_value const_declaration var_spec_list import_spec_list"),
    scopes=_types("function_declaration method_declaration"),
    declarations=_types("package_clause type_declaration"),
    imports=_types("import_declaration import_spec"),
    conditionals=_types("if_statement"),
    loops=_types("for_statement"),
    keywords_only=_types("block default_case empty_statement"),
    bindings={
        "short_var_declaration": ("left", "right"),
        "var_spec": ("name", "value"),
        "const_spec": ("name", "value"),
    },
    removed=b"if false { %s }",  # a variable or an import that is left unused would not compile
    emptied=b"mutatedToZero(%s)",
    is_compiled=True,
)
RUST = Language(
    name="rust",
    grammar="tree_sitter_rust.language",
    blocks=_types("source_file block declaration_list match_block"),
    clauses=_types("else_clause if_expression"),
    lists=_types("field_initializer_list array_expression"),
    scopes=_types("function_item impl_item trait_item mod_item"),
    declarations=_types(
        "struct_item enum_item union_item type_item attribute_item inner_attribute_item "
        "macro_definition function_signature_item associated_type foreign_mod_item "
        "extern_crate_declaration"
    ),
    imports=_types("use_declaration"),
    conditionals=_types("if_expression"),
    loops=_types("for_expression while_expression loop_expression"),
    keywords_only=_types("else_clause block empty_statement"),
    bindings={
        "let_declaration": ("pattern", "value"),
        "const_item": ("name", "value"),
        "static_item": ("name", "value"),
    },
    removed=b"if false { %s; }",
    emptied=b"if false { %s } else { Default::default() }",
    is_compiled=True,
)

_BY_SUFFIX = {
    ".py": PYTHON,
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), JAVASCRIPT),
    **dict.fromkeys((".ts", ".mts", ".cts"), TYPESCRIPT),
    ".tsx": replace(TYPESCRIPT, grammar="tree_sitter_typescript.language_tsx"),
    ".go": GO,
    ".rs": RUST,
}


def language_of(path: str) -> Language | None:
    return _BY_SUFFIX.get(PurePosixPath(path).suffix)


def parser_for(language: Language) -> "tree_sitter.Parser":
    """A new one each time, since threads cannot share one."""
    from tree_sitter import Parser

    return Parser(_load(language.grammar))


@cache
def _load(grammar: str) -> "tree_sitter.Language":
    import tree_sitter

    module, function = grammar.split(".")
    return tree_sitter.Language(getattr(import_module(module), function)())
