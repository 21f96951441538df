"""Making any text printable, whatever the locale."""

import io
import os
import sys


def accept_any_text() -> None:
    """May start this program again, so call it before anything else is done."""
    # Under an ASCII locale Python cannot name a file or read an argument with other letters
    # either, and only a new interpreter can be told otherwise.
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
