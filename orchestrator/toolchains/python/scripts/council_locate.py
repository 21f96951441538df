"""Prints where `python -m pytest` would load each named module from, without loading it."""

import importlib.util
import os
import sys


def main(*names: str) -> None:
    sys.path[0] = os.getcwd()
    for name in names:
        spec = importlib.util.find_spec(name)
        if spec and spec.origin and os.path.isabs(spec.origin):
            print(name, os.path.realpath(spec.origin))


if __name__ == "__main__":
    main(*sys.argv[1:])
