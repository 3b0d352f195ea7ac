"""Checking the books of a stopped loop against the application's own record."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict

from streaming_bls.events.feedback import Feedback
from streaming_bls.judging import Judge
from streaming_bls.learners.base import Learner
from streaming_bls.loop.log import open_log
from streaming_bls.loop.log.event_log import EventLog, Topic
from streaming_bls.loop.log.journal import read_journal
from streaming_bls.loop.log.records import Batch
from streaming_bls.loop.state.loop_state import load_model, require_newest
from streaming_bls.settings.log import LogSettings
from streaming_bls.storage.model_file import encode_model
from streaming_bls.storage.snapshots import FIRST_SNAPSHOT, SnapshotStore


class Audit(NamedTuple):
    survivor: Learner
    counts: dict[str, int]
    findings: dict[str, int]  # Each must be 0.


def audit(
    settings: LogSettings,
    state: Path,
    sent: Mapping[str, Feedback],
    promised: Collection[str],
    deleted: int,
) -> Audit:
    """`deleted` events were in feedback topics that have been replaced."""
    store = SnapshotStore(settings, state)
    snapshot = require_newest(store)
    with open_log(settings, state) as log:
        bodies = [entry.body for entry in read_journal(log)]
        logged = deleted + count_feedback(log)
        records = [*_values(log, "rejected")]
    rejected = {(it["partition"], it["offset"], it["item"], it["id"]) for it in records}
    distrusted = {it["id"] for it in records if it["reason"] == "distrusted"}
    events = [each.decode() for body in bodies if isinstance(body, Batch) for each in body.joined]
    learned = Counter(feedback.id for _, feedback in events)

    # The calm replay shares nothing with the parameter server but the learner.
    calm = load_model(store, FIRST_SNAPSHOT)
    judgements = Judge().judge(calm.task, events)
    believed = [each for each in judgements if not each.distrust]
    doubted = {each.decision.id for each in judgements if each.distrust}
    calm.learn(believed)
    counts = asdict(snapshot.loop_state.counts)
    findings = {
        "lost": sum(each not in learned for each in promised),
        "learned twice": sum(times > 1 for times in learned.values()),
        "learned but never sent": sum(sent.get(each.id) != each for _, each in events),
        "weights differ from a calm replay": int(_bytes(calm) != _bytes(snapshot.learner)),
        "miscounted as received": abs(counts["received"] - logged),
        "miscounted as learned": abs(counts["learned"] - len(believed)),
        "miscounted as distrusted": abs(counts["distrusted"] - len(doubted)),
        "wrongly reported as distrusted, or not reported": len(doubted ^ distrusted),
        "miscounted by reason": abs(2 * counts["received"] - sum(counts.values())),
        "neither learned nor on the rejected topic": abs(logged - len(believed) - len(rejected)),
    }
    return Audit(snapshot.learner, counts, findings)


def count_feedback(log: EventLog) -> int:
    return sum(len(each) if isinstance(each, list) else 1 for each in _values(log, "feedback"))


def _values(log: EventLog, topic: Topic) -> Iterator[dict]:
    with closing(log.reader(topic)) as reader:
        for records in reader.read_to(*log.ends(topic)):
            yield from (json.loads(record.value or b"null") for record in records)


def _bytes(learner: Learner) -> bytes:
    return encode_model(learner.spec, learner.state.export())
