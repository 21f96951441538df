"""Runs a command while a new cluster is up: `python -m tests.cluster.local COMMAND...`."""

import json
import os
import signal
import subprocess
import sys
import time

from tests.cluster.local.cluster import local_cluster

signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the cluster is removed
began = time.monotonic()
with local_cluster() as cluster:
    print(f"The cluster in {cluster.folder} took {time.monotonic() - began:.0f} s", flush=True)
    env = {
        "TEST_CLUSTER": str(cluster.folder),
        "KUBECONFIG": str(cluster.kubeconfig),
        "CONFORMANCE_SANDBOX": json.dumps(cluster.section()),
    }
    sys.exit(subprocess.run(sys.argv[1:], env=os.environ | env).returncode)
