"""Fine-tuning the real `small` encoder's first layer, in `train` and in a loop."""

import numpy as np
import pytest

from simulators.support.stepped_loop import honest_user
from streaming_bls.encoders import fine_tuning
from streaming_bls.events.judgement import CORRECTED, UNJUDGED, WRONG, confirmation_of
from streaming_bls.pretrained import fine_tuned_encoder
from streaming_bls.progress import silently
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.storage.model_file import decode_model, encoder_name
from tests.support.examples import store_of
from tests.support.hub import small_tagger
from tests.support.trust import chat, stepped

pytest.importorskip("torch")
__all__ = ["stepped"]


def test_a_partial_judgement_allows_every_label_that_it_does_not_rule_out(monkeypatch):
    spec, example = small_tagger().spec, chat()[0]
    judgement, other = confirmation_of(example), next(iter({*spec.labels} - {*example.labels}))
    judgement.verdicts = bytes([WRONG, CORRECTED, UNJUDGED]) + judgement.verdicts[3:]
    judgement.named = {1: other}
    monkeypatch.setattr(fine_tuning, "fine_tuned", lambda _, __, texts, ___: texts)
    training = TrainingSettings(encoder="small", fine_tune=True)
    ((_, allowed),) = fine_tuned_encoder(spec, training, [judgement], silently)
    labels = [set(np.array(spec.labels)[row]) for row in allowed]
    everything = set(spec.labels)
    assert labels[:4] == [
        everything - {example.labels[0]},
        {other},
        everything,
        {example.labels[3]},
    ]


def test_forget_tunes_the_encoder_again_and_deletes_the_one_that_met_them(stepped, monkeypatch):
    monkeypatch.setattr(fine_tuning, "_PASSES", 1)
    loop, user = stepped(small_tagger(), guard_hold=False), honest_user("tag", "corrections")
    loop.play(chat()[:260], user)
    loop.play(chat()[260:280], user, "ann")
    result = loop.retrain(out=True, fine_tune=True, encoder_layers=2)
    assert result.state == "written" and result.score > 90, result
    loop.control.import_model(data := loop.control.export(result.model))
    loop.settle()
    tuned = decode_model(data, "draft").learner.spec.encoder
    assert tuned.fine_tuned and loop.learner.spec.encoder == tuned
    assert encoder_name(tuned) in store_of(loop).other_models()
    assert loop.forget("ann").done
    assert loop.learner.spec.encoder.fine_tuned and loop.learner.spec.encoder != tuned
    assert encoder_name(tuned) not in store_of(loop).other_models()
