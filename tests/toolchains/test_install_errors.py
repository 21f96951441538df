"""What is kept of the error of a package that cannot be installed."""

from orchestrator.toolchains.python.scripts.council_errors import shortened

SECRET = "Zk93hQw7LmT2vXa8Rr41"


def test_no_secret_is_cut_in_two_wherever_it_stands():
    for length in range(1_700):
        error = f"error: https://u:{SECRET}@index {'a ' * length}"[: 60 + length] + "\nend"

        kept = shortened(error).replace(SECRET, "")

        assert SECRET[:4] not in kept
        assert SECRET[-4:] not in kept
