"""The rewriting of trees behind the scenario `parse-heads`."""

import doctest

from streaming_bls.corpora import read_examples
from streaming_bls.simulation import function_heads
from streaming_bls.spec import Spec
from tests.support.search import is_tree


def test_the_example_in_the_docstring():
    failed, attempted = doctest.testmod(function_heads)
    assert attempted and not failed


def test_real_trees_stay_trees_and_function_words_gain_dependents(data_folder):
    for example in read_examples(data_folder / "ewt/en_ewt-ud-dev.conllu", Spec(task="parse"))[
        :400
    ]:
        heads = function_heads.with_function_heads(example).heads
        assert is_tree(heads) and heads.count(0) == 1
        for word, relation in enumerate(example.labels, 1):
            assert relation not in ("case", "aux", "cop", "mark") or word in heads
