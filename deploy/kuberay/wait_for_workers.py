"""Wait until the Ray cluster has a worker node for each prediction server in a settings file.

`serve` spreads its actors over the nodes that exist when it starts, and the head starts first.
"""

import sys
import time
import tomllib
from pathlib import Path

from streaming_bls.cluster.session import ray_session

settings = tomllib.loads(Path(sys.argv[1]).read_text())
with ray_session(settings["ray-address"]):
    import ray

    while True:
        workers = sum(node["Alive"] and "CPU" in node["Resources"] for node in ray.nodes())
        print(f"{workers} of {settings['replicas']} workers have joined", flush=True)
        if workers >= settings["replicas"]:
            break
        time.sleep(5)
