"""The pipeline component, found by real spaCy through its entry point."""

import multiprocessing
import pickle

import pytest
import spacy

from streaming_bls import Model, SettingsError
from tests.support.serving import LocalLoop, reference_file, wait_until_served

TEXT = "😀 We  flew to New York,\n\nthen zagreb."
EDIT = {"start": TEXT.index("zagreb"), "end": len(TEXT) - 1, "label": "CITY"}


def pipeline(**config):
    nlp = spacy.blank("en")
    rules = [{"label": "GPE", "pattern": "New York"}, {"label": "PRONOUN", "pattern": "We"}]
    nlp.add_pipe("entity_ruler").add_patterns(rules)
    rename = {"GPE": "CITY", "PRONOUN": "O"}
    return nlp, nlp.add_pipe("streaming_bls", config={"base": True, "rename": rename} | config)


def entities(doc):
    return [(entity.text, entity.label_) for entity in doc.ents]


@pytest.fixture
def model_file(tmp_path):
    Model.train(task="chunk", labels=["CITY"], base="request").save(tmp_path / "cities.model")
    return tmp_path / "cities.model"


def test_it_starts_from_the_pipelines_entities_learns_and_is_saved(model_file, tmp_path):
    nlp, learner = pipeline(model=str(model_file))
    empty, doc = nlp.pipe([" \u200b", TEXT])
    assert entities(doc) == [("New York", "CITY")] and not empty.ents
    learner.feedback(doc, add=[EDIT])
    nlp.to_disk(tmp_path / "pipeline")
    model_file.unlink()
    loaded = spacy.load(tmp_path / "pipeline")
    assert entities(loaded(TEXT)) == [("New York", "CITY"), ("zagreb", "CITY")]


def test_bytes_and_pickles_hold_what_was_learned(model_file):
    nlp, learner = pipeline(model=str(model_file))
    learner.feedback(nlp(TEXT), add=[EDIT])
    model_file.unlink()
    # spaCy's own ruler loses its phrases in `from_bytes`.
    restored = pipeline()[0].from_bytes(nlp.to_bytes(), exclude=["entity_ruler"])
    for copy in (pickle.loads(pickle.dumps(nlp)), restored):
        assert entities(copy(TEXT)) == [("New York", "CITY"), ("zagreb", "CITY")]


@pytest.mark.parametrize("config", [{}, {"url": "127.0.0.1:1"}, {"model": "absent.model"}])
def test_spacy_may_probe_any_attribute(config):
    """Which ones it probes depends on the order of a set."""
    _, learner = pipeline(**config)
    assert all(hasattr(learner, name) for name in dir(learner) if not name.startswith("_"))
    assert not hasattr(learner, "model")


@pytest.mark.parametrize(("source", "method"), [("url", "fork"), ("model", "forkserver")])
def test_several_processes_give_each_text_its_own_answer(
    source, method, model_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(spacy.language, "mp", multiprocessing.get_context(method))
    texts = [f"{'so ' * number}New York" for number in range(60)]
    with LocalLoop(model_file, tmp_path / "state") as loop:
        nlp, _ = pipeline(**{source: loop.url if source == "url" else str(model_file)})
        nlp(TEXT)  # So that there is a connection to inherit.
        docs = list(nlp.pipe(texts, n_process=2, batch_size=1))
    assert [entities(doc) for doc in docs] == [[("New York", "CITY")]] * len(texts)


def test_it_asks_a_loop_and_teaches_it(model_file, tmp_path):
    with LocalLoop(model_file, tmp_path / "state") as loop:
        nlp, learner = pipeline(url=loop.url)
        learner.feedback(nlp(TEXT), add=[EDIT])
        wait_until_served(loop.client, 1)
        assert entities(nlp(TEXT)) == [("New York", "CITY"), ("zagreb", "CITY")]


def test_a_model_without_spans_is_refused(tmp_path):
    nlp, _ = pipeline(model=str(reference_file(tmp_path)), base=False)
    with pytest.raises(SettingsError, match="task chunk"):
        nlp("A text")
