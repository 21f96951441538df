"""`completion`: the script with which a shell completes commands and flags."""

from typing import Literal


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes commands and flags in a shell.

    Example: `expert-council completion bash > ~/.expert-council.bash`

    Load that file from your shell's start-up file with `source`.

    Parameters
    ----------
    shell
        The shell that it is for.
    """
    from orchestrator.cli.main import build_app

    print(build_app().generate_completion(shell=shell))
