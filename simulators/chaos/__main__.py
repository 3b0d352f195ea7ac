"""Stream a corpus through a live loop, inflict faults on it, and check that nothing was lost.

    python -m simulators chaos --log sqlite|kafka [--brokers 3] [--encoder small] [--seed 0]

The seed fixes the faults and their order, though not where each finds the loop. The exit status is
1 if any check fails.
"""

import argparse
import math
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from deploy.kafka.broker import fetch_jars
from simulators.chaos.checker import audit
from simulators.chaos.faults import Fault, faults_for
from simulators.chaos.loop_under_test import (
    LoopUnderTest,
    StalledError,
    wait_for,
    wait_for_learning,
)
from simulators.chaos.sabotage import SAFEGUARDS, environment_without
from simulators.chaos.traffic import Traffic
from simulators.support.benchmarking import RESULTS, print_table, save
from simulators.support.scenarios import load_scenario
from streaming_bls.learners.base import Learner
from streaming_bls.simulation.local import simulate
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.storage.model_file import write_model
from streaming_bls.warm_up import warm_learning

# The generated corpus is for the short run, and is scored on its own stream.
_CORPORA: dict[str, dict[str, Any]] = {
    "pos": {"dev": "ewt/dev"},
    "generated": {"reference": ("generated/news",), "stream": ("generated/chat",)}
    | {"dev": "generated/chat", "bits": 16},
}
_ISOLATED = ["unshare", "--map-root-user", "--mount", "--net"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m simulators chaos", description=__doc__)
    parser.add_argument("--log", choices=["sqlite", "kafka"], default="sqlite")
    parser.add_argument("--brokers", type=int, choices=[1, 3], default=1)
    parser.add_argument("--encoder", help="as for `train`")
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--minutes", type=float, default=math.inf, help="then no more faults")
    parser.add_argument("--once", action="store_true", help="instead, each kind of fault once")
    parser.add_argument("--only", nargs="+", metavar="FAULT", help="names from the docs")
    parser.add_argument("--skip", nargs="+", metavar="FAULT", default=[])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--corpus", choices=_CORPORA, default="pos")
    parser.add_argument("--rate", type=float, default=50, help="sentences a second")
    parser.add_argument("--resume-within", type=float, default=20, metavar="SECONDS")
    parser.add_argument("--score-within", type=float, default=0.5, metavar="POINTS")
    parser.add_argument("--without", nargs="+", choices=SAFEGUARDS, default=[])
    parser.add_argument("--isolated", type=Path, help=argparse.SUPPRESS)
    return parser.parse_args()


def isolate(options: argparse.Namespace) -> None:
    """Start again with mounts and a network of its own, which it can fill and cut harmlessly."""
    if not shutil.which("unshare") or subprocess.run([*_ISOLATED, "true"]).returncode:
        print("No namespaces here, so no disk is filled and no network is cut.", file=sys.stderr)
        return
    # Nothing can be downloaded from in there.
    if options.log == "kafka":
        fetch_jars()
    scenario, _ = load_scenario("pos", **_CORPORA[options.corpus], encoder=options.encoder)
    assert scenario.learner is not None
    write_model(model := RESULTS / f"chaos-{options.log}-{options.seed}.model", scenario.learner)
    os.execvp("unshare", [*_ISOLATED, sys.executable, *sys.orig_argv[1:], f"--isolated={model}"])


def schedule(faults: list[Fault], count: int, random: Random) -> list[Fault]:
    """Every kind comes once before any comes twice."""
    chosen = random.sample(faults, min(count, len(faults)))
    return chosen + random.choices(faults, [each.weight for each in faults], k=count - len(chosen))


def inflict(
    tested: LoopUnderTest, traffic: Traffic, options: argparse.Namespace
) -> tuple[dict[str, list[float]], int]:
    """The seconds until learning went on, by fault; and the predictions that went unanswered."""
    random, faults = Random(options.seed), faults_for(tested)
    faults = [each for each in faults if not options.only or each.inflict.__name__ in options.only]
    faults = [each for each in faults if each.inflict.__name__ not in options.skip]
    seconds, unanswered = defaultdict(list), 0
    count = len(faults) if options.once else options.faults
    end_s = time.monotonic() + 60 * options.minutes
    for number, fault in enumerate(schedule(faults, count, random), 1):
        if time.monotonic() > end_s:
            break
        time.sleep(random.uniform(0, 1))
        name, before = fault.inflict.__name__, traffic.unanswered
        known = {each["pid"] for each in tested.actors()}
        freed_s = fault.inflict(tested, random)
        wait_for_learning(tested)
        seconds[name].append(time.monotonic() - freed_s)
        missed = traffic.unanswered - before
        unanswered += 0 if fault.stops_answers else missed
        note = f"learning after {seconds[name][-1]:.1f} s, {missed} calls unanswered"
        if new := [each["cpu_seconds"] for each in tested.actors() if each["pid"] not in known]:
            note += f"; new actors took {sum(new):.1f} s of CPU, at load {os.getloadavg()[0]:.1f}"
        print(f"{number:3} {name}: {note}", file=sys.stderr, flush=True)
    return seconds, unanswered


def settle(tested: LoopUnderTest, traffic: Traffic) -> None:
    wait_for("all feedback to be acknowledged", traffic.finish)

    def is_still() -> bool:
        before = tested.status()["feedback"]
        time.sleep(1.5)
        return tested.status()["feedback"] == before and not before["pending"]

    wait_for("the last feedback to be read", is_still)


def run(options: argparse.Namespace, stack: ExitStack) -> bool:
    given = {"model": str(options.isolated)} if options.isolated else {"encoder": options.encoder}
    corpus = _CORPORA[options.corpus]
    if options.isolated:
        corpus = {name: corpus[name] for name in corpus.keys() & {"stream", "dev"}}
    scenario, simulation = load_scenario("pos", **corpus, **given)
    assert scenario.learner is not None
    warm_learning(scenario.learner)  # Compiling is no part of any wait.
    folder = Path(stack.enter_context(TemporaryDirectory(prefix="chaos-")))
    (folder / "disk").mkdir()
    if options.isolated:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=2g", "none", folder / "disk"], check=True
        )
        stack.callback(lambda: subprocess.run(["umount", "--lazy", folder / "disk"]))
    name = "-".join(["chaos", options.log, str(options.seed), *options.without])
    RESULTS.mkdir(exist_ok=True)
    (output := RESULTS / f"{name}.log").write_text("")
    tested = LoopUnderTest(
        stack,
        folder,
        output,
        options.brokers * (options.log == "kafka"),
        environment_without(options.without, folder),
    )
    write_model(tested.model, scenario.learner)
    tested.examples = scenario.stream
    tested.start_serve()
    tested.actors()

    traffic = Traffic(
        tested.url,
        tested.settings,
        scenario.spec,
        scenario.stream,
        options.rate,
        options.seed,
        tested.sending,
    )
    traffic.start()
    wait_for_learning(tested)
    seconds, unanswered = inflict(tested, traffic, options)
    settle(tested, traffic)
    exit_status = tested.stop_serve()

    survivor, counts, findings = audit(
        tested.settings,
        tested.state,
        traffic.sent | tested.sent,
        traffic.promised | tested.promised,
        tested.discarded,
        tested.deleted_events,
        tested.taught,
    )
    assert isinstance(survivor, Learner)
    calm = simulate(scenario.learner, traffic.shown, replace(simulation, passes=1))
    scores = {
        "final, after faults": score_policy(survivor, scenario.dev).score,
        "final, calm": score_policy(scenario.learner, scenario.dev).score,
        "progressive, with faults": traffic.tally.score,
        "progressive, calm": calm.score,
    }
    gap = scores["final, calm"] - scores["final, after faults"]  # Teaching may leave it better.
    every_wait_s = [each for waits in seconds.values() for each in waits]
    findings |= {
        "unanswered with a server up": unanswered,
        "policy version went back": sum(b < a for a, b in pairwise(tested.versions)),
        "exit status of serve": exit_status,
        "final score is off": int(gap > options.score_within),
        "slow to resume": sum(each > options.resume_within for each in every_wait_s),
    }
    rows = [
        {"fault": fault, "times": len(s), "median s": statistics.median(s), "longest s": max(s)}
        for fault, s in sorted(seconds.items())
    ]
    print_table("Until every actor was up and learning went on", rows)
    print_table("Feedback", [{"promised": len(traffic.promised | tested.promised), **counts}])
    print_table("Scores", [scores])
    print_table("Checks", [{"finding": what, "count": count} for what, count in findings.items()])
    save(name, {"seconds": seconds, "counts": counts, "scores": scores, "findings": findings})
    return not any(findings.values())


def main() -> None:
    options = parse_arguments()
    if not options.isolated:
        isolate(options)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            passed = run(options, stack)
    except StalledError as error:
        sys.exit(f"FAILED: {error}")
    print("\nPASSED" if passed else "\nFAILED")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
