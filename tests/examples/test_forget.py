"""After `forget`, the model is that of a loop which never met them, and their text goes."""

import random
from contextlib import closing
from functools import partial
from itertools import count, takewhile

import pytest
from msgspec.structs import replace

from simulators.support.learning import learn
from simulators.support.stepped_loop import SteppedLoop, honest_user, inverted_user
from streaming_bls.cli import main
from streaming_bls.errors import SettingsError
from streaming_bls.events.example import Taught
from streaming_bls.events.prediction import Request, Shown
from streaming_bls.learners.reference import train_reference
from streaming_bls.loop.ingestor.ingestor import Ingestor
from streaming_bls.loop.log.decisions import encode_decisions
from streaming_bls.loop.log.journal import Owner
from streaming_bls.loop.log.names import digest
from streaming_bls.loop.log.records import Restore, encode_record
from streaming_bls.loop.parameter_server.parameter_server import ParameterServer
from streaming_bls.offline import erasing
from streaming_bls.offline.jobs import run_job
from streaming_bls.settings.log import LogSettings
from streaming_bls.storage.model_file import read_model
from tests.support.data_plane import weights
from tests.support.examples import expire_log, files_with, kept_ids, marked, snapshot, store_of
from tests.support.s3 import BUCKET, s3_server
from tests.support.serving import wait_for
from tests.support.trust import chat, reference

HONEST, DAY_S, SECRET = honest_user("tag"), 86_400, "Zyxwq"


class Story:
    """Plays people through a loop, and knows what each model along the way should have learned."""

    def __init__(self, loop):
        self.loop, self.steps, self._turn = loop, [], 0

    def _examples(self, who):
        self._turn += 1
        return marked(chat()[self._turn * 12 : self._turn * 12 + 12], f"{SECRET}{who}")

    def play(self, who, user=HONEST):
        shown = self.loop.play(examples := self._examples(who), user, who)
        self.steps.append((who, [(y, user(y, x)) for y, x in zip(shown, examples, strict=True)]))

    def teach(self, who):
        examples = self._examples(who)
        self.loop.control.teach([Taught(each, who) for each in examples])
        self.loop.settle()
        self.steps.append((who, examples))

    def without(self, *names):
        learner = reference()
        for who, items in self.steps:
            if who not in names:
                learn(learner, items) if isinstance(items[0], tuple) else learner.teach(items)
        return weights(learner)


def run(command, loop, out, *flags):
    return main([command, "--state", str(loop.state), "--out", str(out), *flags])


@pytest.mark.parametrize("seed", range(4))
def test_any_history_ends_as_if_the_forgotten_had_never_come(stepped, seed):
    draw, loop = random.Random(seed), stepped(keep_examples="forever", guard_hold=False)
    story, forgotten, people, saved = Story(loop), [], [*"abcde"], {}
    for _ in range(16):
        match draw.choices(
            ["play", "teach", "save", "back", "expire", "forget"], [6, 1, 2, 2, 1, 2]
        ):
            case ["play" | "teach" as action]:
                getattr(story, action)(draw.choice(people))
            case ["save"]:
                loop.control.pin(name := snapshot(loop))
                saved[name] = [*story.steps]
            case ["back"] if left := [
                it.name for it in loop.control.snapshots() if it.name in saved
            ]:
                loop.control.rollback(name := draw.choice(left))
                story.steps = [*saved[name]]
            case ["expire"]:
                expire_log(loop)
                loop.restart()
            case ["forget"] if len(people) > 1:
                forgotten.append(people.pop(draw.randrange(len(people))))
                assert loop.forget(forgotten[-1]).done
        loop.settle()
        assert weights(loop.learner) == story.without(*forgotten)
    for who in people[1:]:
        forgotten.append(who)
        assert loop.forget(who).undone_since is None
        assert weights(loop.learner) == story.without(*forgotten)


def check_two_erasures(loop):
    story = Story(loop)
    for who in "abcabc":
        story.play(who)
    expire_log(loop)
    story.play("a")
    assert (loop.forget("a").examples, loop.forget("b").examples) == (36, 24)
    loop.restart()
    assert weights(loop.learner) == story.without("a", "b")
    assert len(kept_ids(loop)) == 24


def test_on_each_log(log_settings, tmp_path):
    with SteppedLoop(reference(), log_settings, tmp_path) as loop:
        check_two_erasures(loop)


def test_on_s3(stepped, tmp_path):
    with s3_server(tmp_path):
        check_two_erasures(stepped(snapshots=f"s3://{BUCKET}"))


def test_a_standby_follows_a_rebuild_and_finishes_one_after_taking_over(stepped):
    loop = stepped(guard_hold=False)
    rebuilder, owner = partial(run_job, loop.settings, loop.state), Owner("standby", -1)
    with closing(ParameterServer(loop.settings, loop.state, owner, rebuilder=rebuilder)) as standby:
        story = Story(loop)
        for who in "abc":
            story.play(who)
        standby.recover()
        loop.control.forget(digest("subject", "a"))
        standby.step()
        assert standby.rebuilds._thread is None
        loop.forget("a")
        standby.step()
        assert weights(standby.applier.learner) == story.without("a")
        loop.control.forget(name := digest("subject", "b"))
        with closing(Ingestor(loop.settings, loop.state, owner)) as ingestor:
            ingestor.recover()
            wait_for(lambda: standby.step() or standby.forgetting([name])[name].done, 60)
        assert weights(standby.applier.learner) == story.without("a", "b")
        assert len(kept_ids(loop)) == 12


def test_what_is_older_than_the_examples_stays_through_one_erasure_after_another(stepped, clock):
    loop = stepped(window=60, retention=4 * DAY_S, guard_hold=False)
    story = Story(loop)
    for who in "xxxxxxabab":
        story.play(who)
        snapshot(loop)
        clock.now_s += DAY_S // (1 if who == "x" else 2)
    assert len(kept_ids(loop)) < 120
    found = loop.forget("a")
    assert not found.imported and found.undone_since is not None
    # Until the start is one that the first erasure made anew.
    clock.now_s += 2 * DAY_S - 100
    for _ in range(2):
        snapshot(loop)
    loop.forget("b")
    assert weights(loop.learner) == story.without("a", "b")


def test_no_file_and_no_model_holds_them_after_the_time_given(stepped, clock, tmp_path):
    loop = stepped(keep_examples="forever", window=600, retention=3600, guard_hold=False)
    story, out = Story(loop), tmp_path / "out.jsonl"
    story.play("bob")
    clean = snapshot(loop)
    for _ in range(3):
        story.play("ann")
        story.teach("ann")
        story.play("bob")
        loop.control.pin(snapshot(loop))
    loop.ingestor._tidy()
    old_export = loop.control.export(snapshot(loop))
    assert {it.partition("/")[0] for it in files_with(loop.state, f"{SECRET}ann")} == {
        *("log", "join", "snapshots")
    }
    found = loop.forget("ann")
    assert not files_with(loop.state / "snapshots", f"{SECRET}ann")
    assert run("export", loop, out) == 0 and f"{SECRET}ann" not in out.read_text()
    assert run("replay", loop, out) == 0
    assert weights(read_model(out).learner) == story.without("ann")
    with pytest.raises(SettingsError, match="since been forgotten"):
        loop.control.import_model(old_export)
    store, allowed = store_of(loop), {weights(reference()), story.without("ann")}
    for name in [*(it.name for it in store.entries() if it.name != clean), *store.other_models()]:
        assert weights(store.load(name).learner) in allowed
    assert loop.parameter_server.status().pinned == []
    loop.control.import_model(out.read_bytes())

    lifetime_s = LogSettings(window=600, retention=3600).text_lifetime  # With real intervals.
    assert found.gone_by >= clock.now_s + lifetime_s
    for _ in range(3):
        clock.now_s += int(lifetime_s / 3)
        story.play("bob")
        snapshot(loop)
    loop.ingestor._tidy()
    assert files_with(loop.state, f"{SECRET}ann") == []
    assert files_with(loop.state, f"{SECRET}bob")


@pytest.mark.parametrize("seed", range(3))
def test_pruning_leaves_no_byte_of_an_old_record(stepped, clock, seed):
    draw, loop = random.Random(seed), stepped()
    for turn in range(12):
        clock.now_s += 10
        sizes = [draw.choice([1, 3, 20, 700]) for _ in range(draw.randrange(1, 60))]
        loop.log.append("rejected", [f"<turn {turn}>".encode() * size for size in sizes])
        loop.log.prune("rejected", (clock.now_s - 25) * 1000)
        assert not files_with(loop.state / "log", f"<turn {turn - 3}>")


def test_recovery_still_has_a_snapshot_to_fall_back_to(stepped):
    story = Story(loop := stepped(guard_hold=False))
    for who in "ab":
        story.play(who)
        expire_log(loop)
    loop.forget("a")
    loop.settle()
    max((loop.state / "snapshots").glob("*.model")).write_bytes(b"")
    loop.restart()
    assert weights(loop.learner) == story.without("a")


def test_nothing_of_theirs_is_learned_again(stepped):
    loop = stepped()
    loop.forget("ann")
    loop.play(chat()[:5], HONEST, "ann")
    loop.control.teach([Taught(chat()[0], "ann")])
    snapshot(loop)
    assert weights(loop.learner) == weights(reference())
    assert loop.parameter_server.status().counts.invalid == 5


@pytest.mark.parametrize("whose", ["tenant", "reviewer"])
def test_a_tenant_or_a_reviewer_goes_with_their_name(stepped, whose):
    def signed(decision, example):
        return replace(HONEST(decision, example), reviewer="acme" if whose == "reviewer" else "b")

    loop, tenant = stepped(), "acme" if whose == "tenant" else None
    loop.play([replace(it, input=replace(it.input, tenant=tenant)) for it in chat()[:30]], signed)
    snapshot(loop)
    assert loop.forget("acme").examples == 0
    assert loop.forget("acme", whose).examples == 30
    assert weights(loop.learner) == weights(reference())
    assert not files_with(loop.state / "snapshots", "acme")


def test_imitation_is_undone_too(stepped):
    spec = replace(reference().spec, base="request")
    loops = [stepped(train_reference(spec, [], spec.labels)) for _ in range(2)]
    for loop, people in zip(loops, (["ann", "bob"], ["bob"]), strict=True):
        for who in people:
            examples = chat()[:20] if who == "ann" else chat()[20:40]
            requests = [
                Request(tokens=it.input.tokens, base=Shown(it.labels), subject=who)
                for it in examples
            ]
            loop.log.append("decisions", encode_decisions(loop.predictor.decide(requests)))
            loop.settle()
    assert weights(loops[0].learner) != weights(loops[1].learner)
    assert loops[0].forget("ann").examples == 20
    assert weights(loops[0].learner) == weights(loops[1].learner)


def test_what_comes_during_a_rebuild_is_learned_once(stepped, monkeypatch):
    loop = stepped(guard_hold=False)
    story, real = Story(loop), erasing.caught_up

    def with_traffic(*arguments):
        story.play("during")
        learner = real(*arguments)
        story.play("after")
        story.teach("after")
        return learner

    story.play("ann")
    monkeypatch.setattr(erasing, "caught_up", with_traffic)
    loop.control.forget(digest("subject", "ann"))
    server, reader = loop.parameter_server, loop.parameter_server.rebuilds
    monkeypatch.setattr(reader, "observe", lambda *arguments, **keywords: None)
    loop.settle()
    records = reader._rebuilder(None, lambda *stage: None).records
    for record in records:
        loop.control._append(record)
    loop.settle()
    assert not server.applier.loop_state.gate.owed
    assert weights(loop.learner) == story.without("ann")


def test_an_imported_replay_keeps_its_choices_and_a_foreign_model_is_taken_as_it_is(
    stepped, tmp_path
):
    loop, out = stepped(guard_hold=False), tmp_path / "out.model"
    story = Story(loop)
    for who, user in (("ann", HONEST), ("vandal", inverted_user), ("bob", HONEST)):
        story.play(who, user)
    assert run("replay", loop, out, "--without-subject", "vandal") == 0
    loop.control.import_model(out.read_bytes())
    assert loop.forget("ann").undone_since is None
    assert weights(loop.learner) == story.without("vandal", "ann")

    loop.control.import_model(weights(reference()))
    loop.settle()
    story.steps = []
    story.play("bob")
    story.play("cat")
    found = loop.forget("bob")
    assert found.imported and found.undone_since is not None
    assert weights(loop.learner) == story.without("bob")


def test_a_replay_is_free_of_what_an_imported_model_keeps(stepped, tmp_path):
    story, out = Story(loop := stepped(guard_hold=False)), tmp_path / "out.model"
    story.play("ann")
    loop.control.import_model(weights(loop.learner))
    loop.settle()
    story.play("bob")
    assert loop.forget("ann").imported and weights(loop.learner) == story.without()
    assert run("replay", loop, out) == 0
    loop.control.import_model(out.read_bytes())
    loop.settle()
    assert weights(loop.learner) == story.without("ann")


def test_an_event_that_raises_is_lost_alone_in_a_rebuild_too(stepped, monkeypatch, tmp_path):
    story, out = Story(loop := stepped(guard_hold=False)), tmp_path / "out.model"
    for who in "abc":
        story.play(who)
    real, poison = type(loop.learner).learn, story.steps[1][1].pop(5)[0].id

    def learn_until_poison(self, events):
        good = list(takewhile(lambda each: each.decision.id != poison, events))
        return real(self, good) if len(good) == len(events) else (good and real(self, good), 1 / 0)

    monkeypatch.setattr(type(loop.learner), "learn", learn_until_poison)
    assert loop.forget("a").done and run("replay", loop, out) == 0
    assert weights(loop.learner) == weights(read_model(out).learner) == story.without("a")


def test_the_guard_undoes_feedback_and_no_teaching_and_a_rebuild_agrees(stepped):
    loop = stepped(keep_examples="forever", guard_hold=False)
    story, restarts = Story(loop), count()

    def restart():
        trusted = loop.parameter_server.applier.loop_state.guard.trusted.name
        order = Restore(f"restart-{next(restarts)}", trusted, "guard", True)
        loop.log.append("journal", [encode_record(order)])
        loop.settle()

    story.play("a")
    kept = snapshot(loop)
    story.teach("b")
    loop.control.rollback(kept)
    story.teach("c")
    story.play("d")
    restart()
    story.teach("e")
    story.play("f")
    restart()
    story.play("g")
    story.play("h")
    assert weights(loop.learner) == story.without(*"bdf")
    loop.forget("g")
    assert weights(loop.learner) == story.without(*"bdfg")
