import numpy as np
import safetensors.numpy

from streaming_bls.storage.container import read_metadata, view_tensors
from streaming_bls.storage.model_file import decode_policy, encode_model
from tests.support.data_plane import reference

KINDS = (bool, np.uint8, np.int16, np.int32, np.uint64, np.float16, np.float32, np.float64)
TENSORS = {np.dtype(kind).name: np.arange(15).reshape(3, 5).astype(kind) for kind in KINDS}
TENSORS |= {"empty": np.zeros((0, 4), np.float32)}


def test_the_library_reads_our_files_and_we_read_its():
    ours = encode_model(reference().spec, TENSORS)
    theirs = safetensors.numpy.save(TENSORS, {"key": "value"})
    for tensors in (safetensors.numpy.load(ours), view_tensors(ours), view_tensors(theirs)):
        assert tensors.keys() == TENSORS.keys()
        for name, array in TENSORS.items():
            np.testing.assert_array_equal(tensors[name], array, strict=True)
    assert read_metadata(theirs) == {"key": "value"}


def test_views_give_the_same_file_as_copies(monkeypatch):
    monkeypatch.setattr("streaming_bls.weights.state._PIECE_BYTES", 1000)
    learner = reference()
    copied = encode_model(learner.spec, learner.state.export())
    assert encode_model(learner.spec, learner.state.views()) == copied


def test_the_policy_of_a_file_is_that_of_its_learner():
    learner = reference()
    spec, tensors = decode_policy(encode_model(learner.spec, learner.state.views()), "model")
    assert spec == learner.spec
    np.testing.assert_equal(tensors, learner.state.whole_policy())
