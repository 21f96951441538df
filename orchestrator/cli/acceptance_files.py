"""Reading the files that `--accept-file PATH=SOURCE` names."""

import codecs
import os
from collections.abc import Sequence

from orchestrator.domain.errors import UsageError
from orchestrator.domain.requests import LONGEST_ACCEPTANCE_FILE, AcceptanceFile
from orchestrator.domain.wire import parse

_MOST_BYTES = 4 * LONGEST_ACCEPTANCE_FILE + len(codecs.BOM_UTF8)


def read_acceptance_files(flags: Sequence[str]) -> list[AcceptanceFile]:
    files: dict[str, AcceptanceFile] = {}
    for flag in flags:
        try:
            file = _read(flag)
        except UsageError as error:
            raise UsageError(f"--accept-file {flag}: {error}") from error
        if file.path in files:
            raise UsageError(f"--accept-file names {file.path} twice; give each PATH once.")
        files[file.path] = file
    return list(files.values())


def _read(flag: str) -> AcceptanceFile:
    path, _, source = flag.partition("=")
    if not path or not source:
        raise UsageError(
            "write PATH=SOURCE, where PATH is the file's place in the project and SOURCE is the "
            "file to read, such as tests/test_accept.py=../accept.py."
        )
    content = _text_of(source)
    if content.startswith("#!") or path.endswith(".sh"):  # a shell cannot run CRLF
        content = content.replace("\r\n", "\n")
    return parse(AcceptanceFile, {"path": path, "content": content})


def _text_of(source: str) -> str:
    try:
        with open(os.path.expanduser(source), "rb") as stream:
            data = stream.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"{source} cannot be read ({error.strerror}); give a file as SOURCE, by an absolute "
            "path or one relative to the current folder."
        ) from error
    too_large = UsageError(
        f"{source} is over {LONGEST_ACCEPTANCE_FILE:,} characters; shorten or split it."
    )
    not_text = UsageError(f"{source} is binary, or not in UTF-8; give a text file in UTF-8.")
    if len(data) > _MOST_BYTES:
        raise too_large
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf_16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_text from error
    if "\0" in text:
        raise not_text
    if len(text) > LONGEST_ACCEPTANCE_FILE:
        raise too_large
    return text
