"""How long the command line takes to start, with its kernels cached, against importing numpy.

python -m simulators startup_benchmark
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from simulators.support.benchmarking import print_table, save
from simulators.support.scenarios import load_scenario
from streaming_bls.storage.model_file import write_model

ROUNDS = 7
BASELINE = "import numpy"


def seconds(command: list[str | Path]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    program = Path(sys.executable).with_name("streaming-bls")
    scenario, _ = load_scenario("pos")
    assert scenario.learner is not None
    with TemporaryDirectory() as scratch:
        model, sentence = Path(scratch, "pos.model"), Path(scratch, "sentence.txt")
        write_model(model, scenario.learner)
        sentence.write_text("The\nloop\nlearns\n.\n")
        commands: dict[str, list[str | Path]] = {
            BASELINE: [sys.executable, "-c", BASELINE],
            "--help": [program, "--help"],
            "predict, one sentence": [program, "predict", "--model", model, sentence],
        }
        # The first round fills the caches.
        _, *rounds = (
            {name: seconds(command) for name, command in commands.items()}
            for _ in range(ROUNDS + 1)
        )
    rows = [
        {
            "Command": name,
            "Seconds": median(each[name] for each in rounds),
            "Times the import": median(each[name] / each[BASELINE] for each in rounds),
        }
        for name in commands
    ]
    print_table(f"Medians of {ROUNDS} rounds", rows)
    save("startup_benchmark", rows)


if __name__ == "__main__":
    main()
