import pytest

from streaming_bls.corpora import read_document, read_examples, write_examples
from streaming_bls.errors import FileError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Candidate
from streaming_bls.spec import Spec

TRANSLATE, RERANK = Spec(task="translate"), Spec(task="rerank")
PAIRS = [
    Example(Input(["un", "café"]), references=["a coffee"]),
    Example(Input(["oui"]), references=["yes"]),
]
NBEST = "0 ||| a coffee  ||| {} ||| -3\n0 ||| tea ||| lm: 1 ||| -4\n1 ||| yes ||| lm: 2 ||| -1\n"


@pytest.mark.parametrize(
    "text",
    [
        "un café ||| a coffee\n\noui ||| yes\n",
        "un cafe\u0301 ||| a  coffee ||| 0-0 1-1\noui ||| yes ||| 0-0",
        "un café\ta coffee\noui\tyes\t\n",
        "a coffee\nun café\n0-0 1-1\nyes\noui\n0-0\n",
        '{"tokens": ["un", "café"], "reference": "a coffee"}\n{"tokens": ["oui"], "target": "yes"}',
    ],
)
def test_pairs_in_one_file(saved, text):
    assert read_examples(saved(text), TRANSLATE) == PAIRS


def test_a_file_for_each_side(saved):
    french, english = saved("un café\n\noui\n\n", "fr"), saved("a coffee\n\nyes", "en")
    assert read_examples(f"{french},{english}", TRANSLATE) == PAIRS
    assert read_examples(f"{french},{english},{english}", TRANSLATE)[1].references == ["yes"] * 2
    outputs = [Output(translation="x"), Output(translation="y")]
    assert read_document(french, TRANSLATE).render(outputs) == "x\n\ny\n"
    with pytest.raises(FileError, match=r"short: it has 1 lines, and .*fr 3"):
        read_examples(f"{french},{saved('a coffee', 'short')}", TRANSLATE)
    with pytest.raises(FileError, match=r":1: .* SOURCE,REFERENCE"):
        read_examples(french, TRANSLATE)


@pytest.mark.parametrize(
    "features", ["lm: -1.5 tm: 2 3e0", "lm= -1.5 tm= 2 3", "lm=-1.5 tm_0=2 tm_1=3"]
)
def test_nbest_lists_old_and_new(saved, tmp_path, features):
    file = f"{saved(NBEST.format(features))},{saved(f'a coffee{chr(10)}yes', 'en')}"
    examples = read_examples(file, RERANK)
    first = Candidate("0", {"lm": -1.5, "tm_0": 2, "tm_1": 3}, "a coffee")
    assert examples[0].input.candidates == [first, Candidate("1", {"lm": 1}, "tea")]
    assert [example.references for example in examples] == [["a coffee"], ["yes"]]
    write_examples(tmp_path / "lists.jsonl", examples, RERANK)
    assert read_examples(tmp_path / "lists.jsonl", RERANK) == examples


def test_a_reranked_list_is_a_list(saved):
    lines = NBEST.format("lm: 0").splitlines(keepends=True)
    document = read_document(saved("".join(lines)), RERANK)
    written = document.render([Output(ranking=[1, 0]), Output(ranking=[0])])
    assert written == lines[1] + lines[0] + lines[2]


@pytest.mark.parametrize(
    ("features", "references", "message"),
    [
        ("lm: nan", "a\nb", ":1: 'nan' is not"),
        ("lm: tm: 1", "a\nb", ":1: the feature 'lm' has no value"),
        ("lm: 1", "a", "it has 1 references, and .* has 2 lists"),
        ("lm: 1", "\nb", "en:1: the reference is empty"),
    ],
)
def test_faulty_lists(saved, features, references, message):
    with pytest.raises(FileError, match=message):
        read_examples(f"{saved(NBEST.format(features))},{saved(references, 'en')}", RERANK)


def test_moses_own_sample(data_folder):
    inputs = read_document(data_folder / "hiero/moses-nbest.txt", RERANK).inputs
    assert [len(given.candidates) for given in inputs] == [100, 100]
    assert set(inputs[0].candidates[0].features) == {"d", "lm", "w", "tm"}
