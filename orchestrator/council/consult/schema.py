"""The arguments of `consult` as a host sees them, in the keywords that every host keeps."""

CONSULT_SCHEMA = {
    "type": "object",
    "properties": {
        "question": {"type": "string"},
        "context": {"type": "string", "description": "Background; all that a scribe sees"},
        "mode": {
            "type": "string",
            "enum": ["scribe", "translator", "scholar"],
            "description": "scribe: no tools; translator: reads within scope_hint; scholar: roams",
        },
        "workspace_root": {"type": "string", "description": "Absolute folder to read"},
        "scope_hint": {"type": "string", "description": "Which files matter"},
        "models": {
            "type": "array",
            "items": {"type": "string"},
            "description": "Names from list_models",
        },
        "tool_budget": {"type": "integer", "description": "Lowers the limit on tool rounds"},
        "timeout": {"type": "integer", "description": "Lowers the seconds per model; 5 or more"},
        "agentic": {"type": "boolean", "description": "Deprecated; use mode"},
    },
    "required": ["question"],
}
