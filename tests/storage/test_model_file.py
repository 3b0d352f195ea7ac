import numpy as np
import pytest
import safetensors.numpy

from streaming_bls import FileError
from streaming_bls.storage.model_file import decode_model, encode_model
from tests.support.search import reference, same_state


def test_a_model_file_holds_everything_and_only_the_rows_in_use():
    learner = reference("parse")
    data = encode_model(learner.spec, learner.state.export(), {"note": 1})
    loaded, extra = decode_model(data, "model")
    assert (loaded.spec, extra) == (learner.spec, {"note": 1})
    assert same_state(loaded, learner)
    used = learner.policy.values.any(axis=1)
    assert len(safetensors.numpy.load(data)["policy.values"]) == used.sum() < len(used)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"He\tPRP\n", "not a streaming-bls model"),
        (lambda data: data[:-1], "damaged or incomplete"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (
            lambda data: data.replace(b'version\\":3,\\"check', b'version\\":4,\\"check'),
            "format version 4",
        ),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(damage, cause):
    learner = reference("tag")
    with pytest.raises(FileError, match=cause):
        decode_model(damage(encode_model(learner.spec, learner.state.export())), "model")


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [("policy.rows", 2**20, "outside"), ("policy.values", np.nan, "finite")],
)
def test_a_file_with_a_good_checksum_is_still_checked(name, value, cause):
    learner = reference("tag")
    tensors = learner.state.export()
    tensors[name][0] = value
    with pytest.raises(FileError, match=cause):
        decode_model(encode_model(learner.spec, tensors), "model")
