"""Refusals name the arguments of `expert_apply`. On the page they name its buttons."""

_WORDS = {
    "apply it with force (--force)": "choose “Apply anyway”",
    "force the patch if it belongs to it": "choose “Apply anyway” if the patch belongs to it",
    "force it with recheck off": "choose “Apply untested”",
    "turn recheck off to apply it untested": "choose “Apply untested”",
    # No button does this, so the notice gives the command.
    "; an expert carries it over if you give `rebase` with `basedOn`": "",
}


def with_button_names(message: str) -> str:
    for argument, button in _WORDS.items():
        message = message.replace(argument, button)
    return message
