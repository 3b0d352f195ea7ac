"""A token classifier that comes as safetensors: a real export, against transformers itself."""

import pytest

from streaming_bls import Model
from streaming_bls.errors import SettingsError
from tests.support.hub import small_tagger
from tests.support.search import stream
from tests.text.test_spans_keep_their_characters import CASES, spans_in

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
LABELS = ["A", "B", "C"]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """A pretrained encoder under a random head."""
    small_tagger()  # Skips where the hub cannot be reached.
    source, folder = "sentence-transformers/all-MiniLM-L6-v2", tmp_path_factory.mktemp("classifier")
    torch.manual_seed(0)
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        source, id2label=dict(enumerate(LABELS)), num_hidden_layers=3
    ).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    for part in (model, tokenizer):
        part.save_pretrained(folder)
    return folder, model, tokenizer


def test_the_first_answers_are_the_classifier_s(classifier, tmp_path, monkeypatch):
    folder, theirs, tokenizer = classifier
    monkeypatch.setattr("streaming_bls.encoders.export.user_cache", lambda: tmp_path)
    model, agreed = Model.train(task="tag", labels=["NEW"], base=folder, rename=["A=a"]), []
    for example in stream("tag")[:60]:
        pieces = tokenizer(example.input.tokens, is_split_into_words=True, return_tensors="pt")
        best = theirs(**pieces).logits[0].argmax(dim=1).tolist()
        for word, label in enumerate(model.predict(example.input.tokens, learn=False).labels):
            agreed.append(label == "aBC"[best[pieces.word_to_tokens(word).start]])
    assert sum(agreed) > 0.95 * len(agreed)  # A random head has many near ties.

    model.learn(model.predict(["Zorp"]), corrections={0: "NEW"})
    assert model.predict(["Zorp"]).labels == ["NEW"]


def test_renaming_a_type_that_it_lacks_is_refused(classifier):
    with pytest.raises(SettingsError, match=r"names D, and .* has only A, B, C"):
        Model.train(task="tag", base=classifier[0], rename=["D=d"])


def test_a_text_classifier_gives_the_first_classes(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr("streaming_bls.encoders.export.user_cache", lambda: tmp_path)
    source = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    texts = [example.input.tokens[0] for example in stream("classify")[:60]]
    wanted = [each["label"] for each in transformers.pipeline("text-classification", source)(texts)]
    found = Model.train(task="classify", base=source).predict_many(texts, learn=False)
    assert sum(it.label == label for it, label in zip(found, wanted, strict=True)) >= 57
    assert 5 < wanted.count("POSITIVE") < 55
    with pytest.raises(SettingsError, match="is not a text classifier"):
        Model.train(task="classify", base=classifier[0])


def test_no_sentence_ends_inside_a_classifier_s_span():
    small_tagger()
    source = "dslim/bert-base-NER"
    cases = [case for case in CASES.values() if case.get("base") == source]
    model = Model.train(task="chunk", base=source)
    assert [spans_in(model, case) for case in cases] == [case["spans"] for case in cases] != []
