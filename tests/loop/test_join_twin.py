"""The join, restarted and robbed of its cache at random, against a slow and obvious twin."""

import json
import random
import shutil
from collections import Counter

import pytest

from streaming_bls.loop.ingestor import ingestor, join
from streaming_bls.loop.state.loop_state import LoopState
from tests.support.data_plane import STREAM

WINDOW_S, GRACE_S = 20, 5


def twin(decided_s, events, settle_s):
    """The revision learned for each id, and the counts, knowing the whole log in advance."""
    counts, valid = Counter(), {}
    for time_s, event in events:
        decided = decided_s.get(event["id"])
        if decided is None or decided > time_s + GRACE_S:
            counts["unknown"] += 1
        elif time_s > decided + WINDOW_S:
            counts["late"] += 1
        elif event["wrong"] == [999]:
            counts["invalid"] += 1
        else:
            valid.setdefault(event["id"], []).append((time_s, event["revision"]))
    learned = {}
    for decision_id, rivals in valid.items():
        timely = [revision for time_s, revision in rivals if time_s <= rivals[0][0] + settle_s]
        learned[decision_id] = max(timely) if settle_s else rivals[0][1]
        counts.update(learned=1, duplicate=len(rivals) - 1)
    return learned, counts


@pytest.mark.parametrize("seed", range(8))
def test_the_join_agrees_with_its_twin(start, clock, monkeypatch, seed):
    chance = random.Random(seed)
    settle_s = (0, 4)[seed % 2]
    monkeypatch.setattr(join, "_BATCH_BYTES", chance.choice([1, 2_000, 2**20]))
    plane = start(window=WINDOW_S, grace=GRACE_S, settle=settle_s, retention=1e9)
    decided_s, events = {}, []
    for turn in range(120):
        clock.now_s += chance.choice([0, 0, 1, 2])
        if (decision_id := str(turn // 3)) not in decided_s and chance.random() < 0.5:
            plane.predict(decision_id, STREAM[0])
            decided_s[decision_id] = clock.now_s
        event = {
            "id": str(turn // 3 + chance.choice([-9, -2, -1, 0, 0, 0, 1, 2])),
            "wrong": chance.choice([[], [0], [0], [999]]),
            "revision": chance.randrange(1000),
        }
        plane.send(event)
        events.append((clock.now_s, event))

        monkeypatch.setattr(ingestor, "_CHECKPOINT_S", chance.choice([0, 600, 600]))
        if (roll := chance.random()) < 0.03:
            shutil.rmtree(plane.state / "join")
        if roll < 0.1:
            plane.restart_ingestor()
        elif roll < 0.15:
            plane.step()
            plane.parameter_server.snapshot()
        elif roll < 0.6:
            plane.ingestor.step()

    clock.now_s += 60
    learned, counts = twin(decided_s, events, settle_s)
    plane.expect(**counts)
    assert {each.id: json.loads(each.feedback)["revision"] for each in plane.joined()} == learned

    # Whoever takes over gives the outcomes that the ingestor which decided them gave.
    outcomes = {each: plane.ingestor.outcome(each).outcome for each in decided_s}
    known = {each: outcome for each, outcome in outcomes.items() if outcome != "none"}
    shutil.rmtree(plane.state / "join")
    monkeypatch.setattr(LoopState, "horizon_ms", lambda *arguments: 0)
    plane.restart_ingestor()
    plane.step()
    assert {each: plane.ingestor.outcome(each).outcome for each in known} == known
