"""Which files hold a program's code, in any language. Pure."""

_CODE_SUFFIXES = (
    ".py", ".pyi", ".pyx", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".vue",
    ".svelte", ".rs", ".go", ".java", ".kt", ".scala", ".rb", ".php", ".ex", ".exs", ".erl", ".cs",
    ".fs", ".c", ".h", ".cc", ".cpp", ".hpp", ".sh", ".bash", ".pl", ".pm", ".lua", ".swift",
)  # fmt: skip


def is_code(path: str) -> bool:
    return path.endswith(_CODE_SUFFIXES)
