"""The demo's scripted model as a server of its own: `python -m orchestrator.demo`."""

import argparse
import signal
import sys

from orchestrator.demo.model_server import ScriptedModel
from orchestrator.demo.scenario import demo_script

_STOP = {signal.SIGTERM, signal.SIGINT}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m orchestrator.demo", description="Serve the demo's scripted model."
    )
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8766)
    address = parser.parse_args()
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP)  # before any thread starts, for `sigwait`
    try:
        with ScriptedModel(demo_script, host=address.host, port=address.port) as model:
            print(f"The scripted model answers at {model.base_url}", flush=True)
            signal.sigwait(_STOP)
    except (OSError, OverflowError) as error:
        sys.exit(f"Cannot listen there ({error}); choose another --host or --port.")


if __name__ == "__main__":
    main()
