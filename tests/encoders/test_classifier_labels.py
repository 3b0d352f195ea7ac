"""A classifier's labels are read by the scheme that a file's would be."""

import pytest

from streaming_bls.encoders.checkpoints import Checkpoint, Config
from streaming_bls.errors import SettingsError
from streaming_bls.pretrained import _classifier_labels
from streaming_bls.spec import Spec


def ours(theirs, renames="", known="", task="chunk"):
    config = Config(
        architectures=["BertForTokenClassification"], id2label=dict(enumerate(theirs.split()))
    )
    checkpoint = Checkpoint("it", config, [])
    return " ".join(_classifier_labels(Spec(task=task), checkpoint, renames.split(), known.split()))


@pytest.mark.parametrize(
    ("theirs", "renames"),
    [
        ("O B-PER I-PER", ""),
        ("O PER-B PER-I", ""),
        ("O S-PER M-PER", ""),
        ("O U_PER L_PER", ""),
        ("o b-per i-per", ""),
        ("O b-name i-name", "name=PER"),
        ("O B I", "CHUNK=PER"),
        ("LABEL_0 LABEL_1 LABEL_2", "LABEL_0=O LABEL_1=B-PER LABEL_2=I-PER"),
        ("[PAD] B-PER I-PER", "[PAD]=O"),
        ("B-MISC B-PER I-PER", "MISC=O"),
    ],
)
def test_every_scheme_becomes_iob2(theirs, renames):
    assert ours(theirs, renames) == "O B-PER I-PER"


def test_types_are_spelled_as_the_user_s_are():
    assert ours("O B-PER I-LOC", known="O B-Per") == "O B-Per I-LOC"
    assert ours("O PER") == "O I-PER"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (["LABEL_0 LABEL_1"], "--rename LABEL_1=B-PER"),
        (["LABEL_0 LABEL_1", "LABEL_0=O"], "--rename LABEL_1=B-PER"),
        (["LABEL_0 LABEL_1", "", "NOUN", "tag"], "--rename LABEL_1=NOUN"),
        (["O B-PER X"], "--rename X=O"),
        (["O B-PER", "LOC=place"], "names LOC, and it has only PER"),
        (["O B-PER", "PER"], "THEIRS=OURS"),
    ],
)
def test_what_cannot_be_read_is_refused(given, cause):
    with pytest.raises(SettingsError, match=cause):
        ours(*given)
