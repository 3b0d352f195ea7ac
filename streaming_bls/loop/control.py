"""An operator's commands. Each is a journal record, so any process can give one."""

import logging
import uuid
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from streaming_bls.editing import (
    check_edit,
    check_rename,
    listed_rules,
    spec_with_labels,
    spec_with_names,
    with_edits_of,
    with_labels,
    with_names,
    with_rules,
)
from streaming_bls.errors import FileError, SettingsError
from streaming_bls.events.example import Taught
from streaming_bls.events.replies import RuleEdits
from streaming_bls.learners import spec_with_settings, with_settings
from streaming_bls.loop.bookmark import Bookmark
from streaming_bls.loop.log import open_log
from streaming_bls.loop.log.event_log import MAX_RECORD_BYTES, TIMEOUT_S
from streaming_bls.loop.log.journal import Cursor
from streaming_bls.loop.log.records import (
    Body,
    Edit,
    Forget,
    Pause,
    Pin,
    Rename,
    Restore,
    Resume,
    Retune,
    Teach,
    encode_record,
)
from streaming_bls.loop.state.loop_state import load_model, require_newest
from streaming_bls.protocols import Learning, Predicting
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.spec import Spec
from streaming_bls.storage.model_file import decode_model, encode_model, encoder_name
from streaming_bls.storage.snapshots import DRAFTS, RESTORED, SnapshotInfo, SnapshotStore, place_of

logger = logging.getLogger(__name__)


class Control:
    """A command returns its offset, for `ParameterServer.wait_applied`.

    A snapshot is given by its name or by its policy version; `trusted` is the guard's.
    """

    def __init__(self, settings: LogSettings, state: Path) -> None:
        self._settings, self._state = settings, state
        self._store = SnapshotStore(settings, state)

    def snapshots(self) -> list[SnapshotInfo]:
        """Oldest first."""
        return self._store.entries()

    def export(self, snapshot: str) -> bytes:
        """A model file, verified. Of the loop it holds only how far it has learned the journal."""
        name = snapshot if snapshot in self._store.files(DRAFTS) else self._resolve(snapshot)
        learner, extra = self._store.load(name)
        if name.startswith(RESTORED) and (place := place_of(name)) is not None:
            log = require_newest(self._store).loop_state.log
            extra = Bookmark(log, Cursor(place)).as_extra()
        extra = bookmark.as_extra() if (bookmark := Bookmark.in_extra(extra)) else {}
        return encode_model(learner.spec, learner.state.views(), extra)

    def pause(self) -> int:
        return self._append(Pause(_new_id()))

    def resume(self, discard: bool = False) -> int:
        """With `discard`, all the feedback so far that is not yet learned is rejected."""
        with closing(open_log(self._settings, self._state)) as log:
            place = log.written_ends("feedback"), log.identities()["feedback"]
        return self._append(Resume(_new_id(), discard, *place))

    def pin(self, snapshot: str) -> int:
        return self._append(Pin(_new_id(), self._store.resolve(snapshot), pinned=True))

    def unpin(self, snapshot: str) -> int:
        return self._append(Pin(_new_id(), self._store.resolve(snapshot), pinned=False))

    def retune(self, changes: LearningSettings) -> int:
        return self._append(Retune(_new_id(), changes))

    def edit(self, served: Predicting, labels: list[str], rules: RuleEdits) -> int:
        """Add labels or change rules, after checking them against the model that is `served`."""
        return self._append(Edit(_new_id(), check_edit(served, labels, rules), rules))

    def rename(self, served: Predicting, old: str, new: str) -> int:
        check_rename(served, old, new)
        return self._append(Rename(_new_id(), old, new))

    def teach(self, taught: list[Taught], repeat_id: str = "") -> int:
        """Of the calls with one `repeat_id`, only the first counts."""
        return self._append(Teach(f"teach-{repeat_id or _new_id()}", taught))

    def forget(self, name: str) -> int:
        """`name` is the digest of a subject, tenant or reviewer."""
        return self._append(Forget(_new_id(), name))

    def rollback(self, snapshot: str) -> int:
        learner = self._store.load(name := self._resolve(snapshot)).learner
        # The copy is safe from pruning. A store that takes no copy is not being pruned.
        with suppress(FileError):
            if not name.startswith(RESTORED):
                name = self._store.keep_for_restore(learner, place_of(name))
        return self._append(Restore(_new_id(), name, "rollback", keeps_settings=True))

    def import_model(self, data: bytes) -> int:
        learner, extra = decode_model(data, "the imported model", self._store.read)
        _, present, loop_state, _ = require_newest(self._store)
        new, old = learner.spec, present.spec
        # Applications' requests, and the decisions still open, must fit the new model.
        if (new.task, new.columns) != (old.task, old.columns):
            raise SettingsError(
                f"this loop does {old.task} with {old.columns} input columns, and the model does "
                f"{new.task} with {new.columns}; serve it as a loop of its own"
            )
        if new.settings.explorer == "oracle":
            raise SettingsError("the model explores with oracle, which needs gold labels")
        if listed_rules(present) and not learner.searches:
            raise SettingsError("this loop has rules, which the model's learner cannot follow")
        place, recipe = None, None
        if bookmark := Bookmark.in_extra(extra, loop_state.log):
            bookmark.require_clean(loop_state.gate)
            if (recipe := bookmark.recipe) or bookmark.is_snapshot:
                place = bookmark.place
        restore = Restore(_new_id(), self._store.keep_for_restore(learner, place), "import")
        restore.recipe = recipe
        if recipe and recipe.tuned_from and new.encoder and new.encoder != old.encoder:
            restore.tuned_encoder = encoder_name(new.encoder)
        return self._append(restore)

    def _resolve(self, snapshot: str) -> str:
        if snapshot == "trusted":
            return require_newest(self._store).loop_state.guard.trusted.name
        return self._store.resolve(snapshot)

    def _append(self, command: Body) -> int:
        if len(record := encode_record(command)) > MAX_RECORD_BYTES - 2**20:
            raise SettingsError("that is too much for one record of the journal; send it in parts")
        with closing(open_log(self._settings, self._state)) as log:
            return log.append("journal", [record], TIMEOUT_S * (1 + len(record) / 2**22)).offset


def changed(
    learner: Learning, command: Body, store: SnapshotStore, changes: LearningSettings
) -> Learning:
    """The model after a record of the journal. `changes` are those of every `Retune` so far."""
    match command:
        case Retune():
            return retuned(learner, command.changes)
        case Edit():
            return edited(learner, command)
        case Rename():
            return with_names(learner, [(command.old, command.new)])
        case Restore():
            return restored(learner, load_model(store, command.model), command, changes)
    return learner


def retuned(learner: Learning, changes: LearningSettings) -> Learning:
    try:
        return with_settings(learner, changes)
    except SettingsError as error:  # A model was imported after the settings had been checked.
        logger.error("the settings stay as they were: %s", error)
        return learner


def edited(learner: Learning, edit: Edit) -> Learning:
    try:
        return with_rules(with_labels(learner, edit.labels) if edit.labels else learner, edit.rules)
    except SettingsError as error:  # As above.
        logger.error("the labels and rules stay as they were: %s", error)
        return learner


def restored(
    present: Learning, stored: Learning, restore: Restore, changes: LearningSettings
) -> Learning:
    """A stored model, with the labels, rules and `changes` of settings that the loop has now."""
    if restore.keeps_settings and changes != LearningSettings():
        changed = retuned(stored, changes)
        stored = stored if changed.spec == stored.spec else changed
    try:
        return with_edits_of(present, stored, keeps_rules=restore.cause == "import")
    except SettingsError as error:
        logger.error("the model that takes over lacks the loop's labels and rules: %s", error)
        return stored


def spec_after(command: Body, spec: Spec, store: SnapshotStore, changes: LearningSettings) -> Spec:
    """The spec of the model that `changed` gives, for those who need no weights."""
    labels: Sequence[str] = ()
    settings = LearningSettings()
    match command:
        case Retune():
            settings = command.changes
        case Edit():
            labels = command.labels
        case Rename():
            spec = spec_with_names(spec, [(command.old, command.new)])
        case Restore():
            stored = load_model(store, command.model).spec
            labels, spec = spec.kept_labels, spec_with_names(stored, spec.renamed)
            settings = changes if command.keeps_settings else settings
    if settings != LearningSettings():
        with suppress(SettingsError):
            spec = spec_with_settings(spec, settings)
    with suppress(SettingsError):
        spec = spec_with_labels(spec, labels) if labels else spec
    return spec


def _new_id() -> str:
    return uuid.uuid4().hex
