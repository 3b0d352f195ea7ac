"""Making a loop's log and first snapshot, or checking that the ones found belong together."""

import time
import uuid
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from streaming_bls.errors import FileError, SettingsError
from streaming_bls.learners import with_settings
from streaming_bls.loop.control import Control
from streaming_bls.loop.examples.parts import list_parts
from streaming_bls.loop.log import open_log
from streaming_bls.loop.log.event_log import EventLog, is_replaced
from streaming_bls.loop.log.journal import (
    HEARTBEAT_S,
    START_AFRESH,
    Owner,
    cursor_at,
    journal_end,
    last_record,
    read_journal,
)
from streaming_bls.loop.log.records import Batch, Claim, decode_record
from streaming_bls.loop.state.loop_state import LoadedSnapshot, LoopState, load_newest
from streaming_bls.protocols import Learning
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.storage.model_file import (
    decode_model,
    encode_model,
    fingerprint,
    read_model_bytes,
    without_encoder,
)
from streaming_bls.storage.snapshots import FIRST_SNAPSHOT, SnapshotStore

_SILENCE_S = 2.5 * HEARTBEAT_S  # After this long without a record, a loop is taken for dead.
_DYING_S = 3.0  # The actors of a killed `serve` outlive it for a moment.


class Prepared(NamedTuple):
    learner: Learning
    resumed_from: str | None
    owner: Owner


def prepare_loop(
    settings: LogSettings,
    state: Path,
    model: Path | Learning | None,
    changes: LearningSettings = LearningSettings(),  # noqa: B008
    *,
    standby: bool = False,
) -> Prepared:
    """Call this once, before the ingestor and the parameter server start."""
    given, origin = (None, "") if model is None else _with_fingerprint(model)
    store = SnapshotStore(settings, state)
    if given is not None:
        store.keep_encoder(given, afresh=True)
    snapshot = load_newest(store)
    if standby and (snapshot is None or settings.kafka is None):
        raise SettingsError(
            "a standby needs the active loop's --kafka, --name and --snapshots"
            + ("" if snapshot else f", and {store.location} holds no snapshot")
        )
    if snapshot is None and given is None:
        raise SettingsError(f"{store.location} has no snapshot to resume from, so give a --model")
    if snapshot and given and origin != snapshot.loop_state.origin:
        raise SettingsError(
            f"the loop in {state} began with another model. Leave --model out to resume it; to "
            "switch, run `streaming-bls snapshots import MODEL` once it is up"
        )
    base = snapshot.learner if snapshot else given
    assert base is not None
    learner = base if changes == LearningSettings() else with_settings(base, changes)
    if standby and learner.spec != base.spec:
        raise SettingsError("a standby cannot change how the loop learns; leave those settings out")

    with open_log(settings, state) as log:
        if standby:
            log.check()
            last = last_record(log)
            decode_record(last and last.value)  # The active one may run a later release.
        else:
            log.create()
        owner = Owner(uuid.uuid4().hex, -1 if standby else _end_of_dead_loop(log, settings.name))
        if snapshot is None:
            loop_state = LoopState(log=log.identity(), origin=origin)
            _check_replayable(log, loop_state, store, settings.name)
            _check_examples(log, store)
            first = encode_model(learner.spec, without_encoder(learner), loop_state.as_extra())
            store.write(FIRST_SNAPSHOT, first)
            return Prepared(learner, None, owner)
        _check_continues(log, snapshot, store)
    if learner.spec != base.spec:
        Control(settings, state).retune(changes)
    return Prepared(learner, snapshot.info.name, owner)


def _with_fingerprint(model: Path | Learning) -> tuple[Learning, str]:
    if isinstance(model, Path):
        data = read_model_bytes(model)
        return decode_model(data, model).learner, fingerprint(data, model)
    return model, fingerprint(encode_model(model.spec, model.state.views()), "the model")


def _end_of_dead_loop(log: EventLog, name: str) -> int:
    """An offset after the last record of whichever loop had the journal. Raises if it lives."""
    end, last = journal_end(log), last_record(log)
    body = decode_record(last and last.value)
    if end == cursor_at(log, 0).offset or (isinstance(body, Batch) and body.last):
        return end
    deadline = time.monotonic() + _DYING_S
    age_s = max(0.0, time.time() - last.time_ms / 1000) if last else 0.0
    wait_s = max(0.0, _SILENCE_S - age_s)
    with closing(log.reader("journal", {0: end})) as reader:
        while reader.poll(wait_s):
            if time.monotonic() > deadline:
                raise SettingsError(
                    f"the loop {name} is already running on this log; stop it, choose another "
                    "--name, or join it with --standby"
                )
            wait_s = _SILENCE_S
        return reader.offsets[0]


def _check_continues(log: EventLog, snapshot: LoadedSnapshot, store: SnapshotStore) -> None:
    place, offset = store.describe(snapshot.info.name), snapshot.loop_state.cursor.offset
    if is_replaced(snapshot.loop_state.log, log.identity()):
        raise FileError(
            place,
            "this snapshot belongs to another event log: --kafka or --name has changed, or the "
            f"log was deleted. {START_AFRESH}",
        )
    if not cursor_at(log, 0).offset <= offset <= journal_end(log):
        raise FileError(
            place, f"the journal no longer holds what follows this snapshot. {START_AFRESH}"
        )


def _check_examples(log: EventLog, store: SnapshotStore) -> None:
    if any(part.end > journal_end(log) for part in list_parts(store)):
        raise FileError(store.location, "the examples here are another loop's; choose a new place")


def _check_replayable(
    log: EventLog, loop_state: LoopState, store: SnapshotStore, name: str
) -> None:
    """With its snapshots gone, a loop can be rebuilt from its first model and whole journal."""
    if cursor_at(log, 0).offset > 0:
        raise SettingsError(
            f"the loop {name} has run on this log, and {store.location} holds no usable snapshot "
            "of it; give its --state or --snapshots, or choose another --name"
        )
    with closing(read_journal(log)) as entries:
        claim = next((entry.body for entry in entries if isinstance(entry.body, Claim)), None)
    if claim is not None and claim.origin != loop_state.origin:
        raise SettingsError(
            f"the loop {name} on this log began with another model; choose another --name"
        )
