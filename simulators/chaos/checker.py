"""Checking the books of a stopped loop against the application's own record."""

import copy
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict

from simulators.chaos.sabotage import POISON
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import Judgement
from streaming_bls.judging import Judge
from streaming_bls.loop.control import edited, restored
from streaming_bls.loop.log import open_log
from streaming_bls.loop.log.event_log import EventLog, Topic
from streaming_bls.loop.log.journal import Entry, read_journal
from streaming_bls.loop.log.records import Batch, Edit, Restore, Teach
from streaming_bls.loop.state.gate import Gate
from streaming_bls.loop.state.loop_state import load_model, require_newest
from streaming_bls.protocols import Learning
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.storage.model_file import decode_model, encode_model
from streaming_bls.storage.snapshots import FIRST_SNAPSHOT, SnapshotStore, place_of


class Audit(NamedTuple):
    survivor: Learning
    counts: dict[str, int]
    findings: dict[str, int]  # Each must be 0.


def audit(
    settings: LogSettings,
    state: Path,
    sent: Mapping[str, Feedback],
    promised: Collection[str],
    discarded: Collection[str],
    deleted: int,
    taught: int,
) -> Audit:
    """`deleted` events were in feedback topics that have been replaced."""
    store = SnapshotStore(settings, state)
    snapshot = require_newest(store)
    with open_log(settings, state) as log:
        entries = [*read_journal(log)]
        logged = deleted + count_feedback(log)
        records = [*_values(log, "rejected")]
    rejected = {(it["partition"], it["offset"], it["item"], it["id"]) for it in records}
    distrusted = {it["id"] for it in records if it["reason"] == "distrusted"}
    batches = [entry.body for entry in entries if isinstance(entry.body, Batch)]
    events = [each.decode() for batch in batches for each in batch.joined]
    learned = Counter(feedback.id for _, feedback in events)

    calm, judgements = _calm_replay(store, entries)
    believed = [each for each in judgements if not each.distrust]
    doubted = {each.decision.id for each in judgements if each.distrust}
    failed = sum(map(_is_poison, believed))
    counts = asdict(snapshot.loop_state.counts)
    findings = {
        "lost": sum(each not in learned for each in promised),
        "learned twice": sum(times > 1 for times in learned.values()),
        "taught twice, or not at all": abs(
            taught - sum(len(it.body.taught) for it in entries if isinstance(it.body, Teach))
        ),
        "discarded but learned": sum(each in learned for each in discarded),
        "learned but never sent": sum(sent.get(each.id) != each for _, each in events),
        "weights differ from a calm replay": int(_bytes(calm) != _bytes(snapshot.learner)),
        "miscounted as received": abs(counts["received"] - logged),
        "miscounted as learned": abs(counts["learned"] - len(believed)),
        "miscounted as distrusted": abs(counts["distrusted"] - len(doubted)),
        "wrongly reported as distrusted, or not reported": len(doubted ^ distrusted),
        "miscounted by reason": abs(2 * counts["received"] - sum(counts.values())),
        "neither learned nor on the rejected topic": abs(
            logged - len(believed) + failed - len(rejected)
        ),
    }
    return Audit(snapshot.learner, counts, findings)


def _calm_replay(store: SnapshotStore, entries: list[Entry]) -> tuple[Learning, list[Judgement]]:
    """It shares nothing with the parameter server but the learner and the judge, and loads no
    snapshot but the first: a restore goes back to what this replay had at that place. A
    rebuilt model is taken from the store, and learns the events that came while it was made. After
    the guard's restart, what was taught since the trusted model is taught again."""
    calm, judge, judgements = load_model(store, FIRST_SNAPSHOT), Judge(), []
    wanted = {it.body.model for it in entries if isinstance(it.body, Restore)}
    places = {name: int(name.partition("-")[2]) for name in wanted if "/" not in name}
    # `forget` deletes some, and the model that it rebuilds then takes their place.
    kept, gate = {name: store.read(name) for name in wanted & {*store.other_models()}}, Gate()
    lessons: dict[int, list[Example]] = {}  # By offset, unless an operator has undone them.
    for entry in entries:
        for name in [name for name, offset in places.items() if offset <= entry.offset]:
            kept[name] = _bytes(calm)
            del places[name]
        if gate.voids(entry):
            continue
        gate = gate.after(entry)
        match entry.body:
            case Batch(joined=joined):
                judged = judge.judge(calm.task, [each.decode() for each in joined])
                judgements += judged
                calm.learn([it for it in judged if not it.distrust and not _is_poison(it)])
            case Restore(model=name) as restore if name in kept:
                stored = decode_model(kept[name], name, store.read).learner
                calm = restored(calm, stored, restore, LearningSettings())
                since, again = place_of(name) or 0, copy.deepcopy(judge)
                for each in (it for it in entries if since <= it.offset < entry.offset):
                    if restore.catches_up and isinstance(each.body, Batch) and each.body.joined:
                        missed = again.believed(calm.task, [it.decode() for it in each.body.joined])
                        calm.learn([it for it in missed if not _is_poison(it)])
                    elif each.offset in lessons and (
                        restore.catches_up or restore.cause == "guard"
                    ):
                        calm.teach(lessons[each.offset])
                if restore.cause in ("rollback", "import"):
                    lessons.clear()
                if restore.taught:
                    lessons[entry.offset] = [each.example for each in restore.taught]
            case Teach(taught=taught):
                lessons[entry.offset] = [each.example for each in taught]
                calm.teach(lessons[entry.offset])
            case Edit() as edit:
                calm = edited(calm, edit)
    return calm, judgements


def _is_poison(judgement: Judgement) -> bool:
    return judgement.decision.id.startswith(POISON)


def count_feedback(log: EventLog) -> int:
    return sum(len(each) if isinstance(each, list) else 1 for each in _values(log, "feedback"))


def _values(log: EventLog, topic: Topic) -> Iterator[dict]:
    with closing(log.reader(topic)) as reader:
        for records in reader.read_to(*log.ends(topic)):
            yield from (json.loads(record.value or b"null") for record in records)


def _bytes(learner: Learning) -> bytes:
    return encode_model(learner.spec, learner.state.export())
