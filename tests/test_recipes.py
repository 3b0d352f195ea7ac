"""The manual's recipes for a base, as they are written there."""

import re
from pathlib import Path

import pytest

from streaming_bls import Model

DOCS = Path(__file__).parents[1] / "docs"


def recipe(page, name):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.S)
    exec(next(block for block in blocks if f"def {name}" in block), defined := {})
    return defined[name]


def found(model, text, base):
    return [(text[it.start : it.end], it.label) for it in model.predict(text, base=base).spans]


def test_the_recipe_for_presidio_as_the_base(tmp_path):
    presidio, spacy = map(pytest.importorskip, ["presidio_analyzer", "spacy"])
    from presidio_analyzer.nlp_engine import SpacyNlpEngine
    from presidio_analyzer.predefined_recognizers import UrlRecognizer

    # Presidio's own engine and its recogniser of addresses would fetch a model and a list.
    engine, address = SpacyNlpEngine(), presidio.Pattern("address", r"\S+@\S+\w", 1.0)
    engine.nlp = {"en": spacy.blank("en")}
    recognizers = [UrlRecognizer(), presidio.PatternRecognizer("EMAIL_ADDRESS", patterns=[address])]
    analyzer = presidio.AnalyzerEngine(presidio.RecognizerRegistry(recognizers), engine)
    text = "Write to ann@example.com or see example.org."
    base = recipe("teacher.md", "presidio_base")(analyzer, text)
    assert len(base["spans"]) == 3  # A URL lies inside the address.
    model = Model.train(task="chunk", labels=["EMAIL_ADDRESS", "URL"], base="request", bits=10)
    assert found(model, text, base) == [
        ("ann@example.com", "EMAIL_ADDRESS"),
        ("example.org", "URL"),
    ]


def test_the_recipe_for_an_llm_as_the_base():
    text = "Ann  Lee (ann lee) told Anna of C++ and of Lee."
    named = [("Ann Lee", "PER"), ("Lee", "PER"), ("C++", "TOOL"), ("Bob", "PER"), ("", "PER")]
    base = recipe("teacher.md", "llm_base")(text, [*named, ("Anna", "INVENTED")])
    model = Model.train(task="chunk", labels=["PER", "TOOL"], base="request", bits=10)
    names = [("Ann  Lee", "PER"), ("ann lee", "PER"), ("C++", "TOOL"), ("Lee", "PER")]
    assert found(model, text, base) == names
