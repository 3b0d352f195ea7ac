import pytest

from streaming_bls.errors import FileError
from streaming_bls.translation.aligned import AlignedPair, read_aligned
from streaming_bls.translation.grammar import GrammarRule
from streaming_bls.translation.grammar_file import read_rules, write_rules
from streaming_bls.translation.resources import decoder_from, read_resources
from streaming_bls.weights.state import constants_in

RULE = "[X] ||| a ||| x ||| Cost=1\n"


@pytest.fixture
def written(tmp_path):
    def write(text, name="file"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def test_the_dialects_of_a_grammar(written):
    text = (
        "# A comment\r\n\r\n"
        "[S] ||| [S,1] [X,2] ||| [1] [2] ||| Glue=1\n"
        "[S] ||| [X,1] ||| [X,1] ||| 0\n"
        "[X] ||| [X,1] de [X,2] ||| [X,2] of [X,1] ||| 0.5 -1e-2\n"
        "[X] ||| [X,2] de [X,1] ||| [1] of [2] ||| Cost=2 ||| 1-1\n"
        "[X]\t|||  [X] [sic] |||\t[1]  |||\n"
        "[X] ||| 1\xa0000 |||  ||| a=b=3\n"
    )
    assert list(read_rules(written(text))) == [
        GrammarRule((1, "de", 2), (2, "of", 1), {"PhraseModel_0": 0.5, "PhraseModel_1": -0.01}),
        GrammarRule((1, "de", 2), (2, "of", 1), {"Cost": 2}),
        GrammarRule((1, "[sic]"), (1,), {}),
        GrammarRule(("1\xa0000",), (), {"a=b": 3}),
    ]


def test_rules_survive_their_file_unless_a_word_is_syntax(tmp_path):
    rules = [GrammarRule((1, "é", 2), (2, "1", 1), {"Cost": 0.25}), GrammarRule(("#",), ("[",), {})]
    unwritable = [GrammarRule(("[1]",), ("x",), {}), GrammarRule(("a",), ("|||",), {})]
    assert write_rules(tmp_path / "grammar.gz", rules + unwritable) == 2
    assert list(read_rules(tmp_path / "grammar.gz")) == rules
    assert [path.name for path in tmp_path.iterdir()] == ["grammar.gz"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a ||| x", "expected a rule"),
        ("a [X] ||| x [X] ||| 0.5", "must begin with"),
        ("[NP] ||| a ||| x ||| 1", "must begin with"),
        ("[X] ||| a [NP,1] ||| [1] ||| 1", "only nonterminal is X"),
        ("[X] ||| a [X,1] ||| x ||| 1", "each gap"),
        ("[X] ||| a [X,1] ||| [1] [1] ||| 1", "each gap"),
        ("[X] ||| a ||| [1] ||| 1", "each gap"),
        ("[X] ||| [X,1] a [X,1] ||| [1] [2] ||| 1", "two gaps have the index 1"),
        ("[X] ||| [X] a [X] b [X] ||| [1] [2] [3] ||| 1", "at most two gaps"),
        ("[X] ||| [X,1] ||| [1] x ||| 1", "needs a word"),
        ("[X] ||| ||| x ||| 1", "needs a word"),
        ("[X] ||| a ||| x ||| 0,5", "not a number"),
        ("[X] ||| a ||| x ||| Cost=inf", "out of range"),
        ("[X] ||| a ||| x ||| Cost=1 Cost=2", "given twice"),
    ],
)
def test_a_bad_rule_is_refused_by_its_line(written, line, message):
    with pytest.raises(FileError, match=f"file:2: .*{message}"):
        list(read_rules(written(RULE + line)))


def test_weights_that_are_not_listed_are_zero(written):
    weights = written("# Tuned\nCost -2\nGlue= 0.5\n", "weights")
    resources = read_resources(written(RULE), weights=weights)
    assert decoder_from(constants_in(resources), 1).weights.tolist() == [0, 0, 0, 0.5, 0, -2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cost 1", ":1: there is no feature cost; there are .*Cost"),
        ("Cost 1\nCost 2", ":2: Cost has a weight already"),
        ("Cost", ":1: expected"),
        ("Cost one", ":1: `one` is not a number"),
        ("\n", "no weights"),
    ],
)
def test_bad_weights_are_refused(written, text, message):
    with pytest.raises(FileError, match=message):
        read_resources(written(RULE), weights=written(text, "weights"))


def test_the_three_layouts_of_aligned_text(written):
    sides = [written("Le chat\nb\n", "fr"), written("Cat\nc\n", "en"), written("1-0\n\n", "links")]
    for file in (
        ",".join(map(str, sides)),
        written("Le chat ||| Cat ||| 1-0 1-0\n\nb ||| c |||\n", "bars"),
        written("Cat\r\nLe chat\r\n0-1 \r\nc\r\nb\r\n", "in-turn"),
    ):
        assert read_aligned(file, lowercase=True) == [
            AlignedPair(["le", "chat"], ["cat"], [(1, 0)]),
            AlignedPair(["b"], ["c"], []),
        ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a ||| x ||| 0-0\na b ||| x y ||| 1-1 2-2", ":2: the link 2-2 lies outside"),
        ("a ||| x", ":1: these are not links"),
        ("one\ntwo\nthree", ":3: these are not links"),
        ("a ||| x |||", "no links"),
        ("", "no links"),
    ],
)
def test_bad_aligned_text_is_refused(written, text, message):
    with pytest.raises(FileError, match=message):
        read_aligned(written(text))


def test_aligned_files_must_be_as_long_as_each_other(written):
    sides = [written("a\nb\n", "fr"), written("x\ny\n", "en"), written("0-0\n", "links")]
    with pytest.raises(FileError, match="links: it has 1 lines"):
        read_aligned(",".join(map(str, sides)))
