from itertools import combinations

import pytest

from streaming_bls.corpora import read_examples
from streaming_bls.corpora.generated import generate
from streaming_bls.scores.spans import labels_of, spans_of
from streaming_bls.spec import Spec


def test_the_seed_fixes_the_sentences():
    assert generate("chat", "tag", 20, seed=1) == generate("chat", "tag", 30, seed=1)[:20]
    assert generate("chat", "tag", 20, seed=1) != generate("chat", "tag", 20, seed=2)
    assert read_examples("generated/news", Spec(task="tag")) == generate("news", "tag", 1000)


@pytest.mark.parametrize("domain", ["news", "chat"])
def test_chunks_are_legal_and_trees_projective(domain):
    for example in generate(domain, "chunk", 200):
        assert labels_of(spans_of(example.labels), len(example.labels)) == example.labels
    for example in generate(domain, "parse", 200):
        assert example.heads.count(0) == 1
        arcs = sorted(sorted(arc) for arc in enumerate(example.heads, 1))
        assert not any(a < c < b < d for (a, b), (c, d) in combinations(arcs, 2))
