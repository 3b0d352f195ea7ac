import io
import random

import pytest
from msgspec.structs import replace
from udtools import udeval

from streaming_bls.corpora import read_document, read_examples, write_examples
from streaming_bls.errors import FileError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example, Written
from streaming_bls.scores import Tally
from streaming_bls.spec import Spec
from streaming_bls.tasks import metric_for

PARSE = Spec(task="parse", columns=1)
TREEBANK = """\
# text = Vamos al 10 000
1|Vamos|_|VERB|v|_|0|root|0:root|_
1.1|ir|_|VERB|v|_|_|_|1:xcomp|_
2-3|al|_|_|_|_|_|_|_|_
2|a|_|ADP|s|_|4|case|4:case|_
3|el|_|DET|d|_|4|det|4:det|_
4|10 000|_|NUM|z|_|1|obl:arg|1.1:obl|_

# text = #
1|#|_|SYM|f|_|0|root|0:root|_

""".replace("|", "\t")
TREES = [
    Example(
        Input(["Vamos", "a", "el", "10 000"], [["VERB", "ADP", "DET", "NUM"]]),
        ["root", "case", "det", "obl:arg"],
        [0, 4, 4, 1],
    ),
    Example(Input(["#"], [["SYM"]]), ["root"], [0]),
]
WORDS = [line.split("\t") for line in TREEBANK.split("\n") if line[1:2] in ("", "\t")]
FORMS = {
    "clean": TREEBANK,
    "no blank lines": TREEBANK.replace("\n\n", "\n"),
    "trailing blanks": TREEBANK.replace("\n", " \t\n"),
    "some spaces": TREEBANK.replace("\t", "   ", 14),
    "conll-x": "\n".join("\t".join(fields[:8]) for fields in WORDS),
    "malt": "\n".join("\t".join(f[1:2] + f[3:4] + f[6:8]) for f in WORDS),
}


def theirs(gold, predicted):
    scores = udeval.evaluate(
        *(udeval.load_conllu(io.StringIO(t), "", {}) for t in (gold, predicted))
    )
    return 100 * scores["UAS"].f1, 100 * scores["LAS"].f1


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_trees(saved, form):
    assert [replace(it, written=None) for it in read_examples(saved(FORMS[form]), PARSE)] == TREES


def test_the_raw_text_comes_from_its_comment_or_from_the_spaces(saved):
    assert read_examples(saved(TREEBANK), PARSE)[0].written == Written(
        "Vamos al 10 000", [(1, 3, "al")]
    )
    spaced = TREEBANK.replace("# text", "# gloss").replace("0:root\t_", "_\tSpaceAfter=No", 1)
    assert read_examples(saved(spaced), PARSE)[0].written.text == "Vamosal 10 000 "


def test_the_raw_text_is_written_again(saved, tmp_path):
    examples = read_examples(saved(f"# newpar\n{TREEBANK}"), PARSE)
    write_examples(tmp_path / "a.conllu", examples, PARSE)
    assert read_examples(tmp_path / "a.conllu", PARSE) == examples


def test_a_parser_with_a_tagger_takes_a_file_without_tags(saved):
    untagged = saved("1\tGo\t_\t_\t_\t_\t_\t_\t_\t_\n")
    assert read_document(untagged, replace(PARSE, tags=("X", "Y"))).inputs == [Input(["Go"])]


def test_either_column_of_tags(saved):
    spec, path = Spec(task="tag"), saved(TREEBANK)
    assert read_examples(path, spec)[1] == Example(Input(["#"]), ["SYM"], written=Written("#"))
    assert read_examples(path, replace(spec, label_column="xpos"))[1].labels == ["f"]
    with pytest.raises(FileError, match=r":10: this word has no UPOS; `--label xpos`"):
        read_examples(saved(TREEBANK.replace("SYM", "_")), spec)


def test_tagging_changes_only_the_tags(saved):
    document = read_document(saved(TREEBANK), Spec(task="tag"))
    written = document.render([Output(["VERB", "X", "DET", "NUM"]), Output(["SYM"])])
    assert written == TREEBANK.replace("ADP", "X")


@pytest.mark.parametrize("form", ["clean", "no blank lines", "trailing blanks", "some spaces"])
def test_the_ud_scorer_accepts_trees_without_relations(saved, form):
    document = read_document(saved(FORMS[form]), PARSE)
    written = document.render([Output(heads=[0, 1, 4, 1]), Output(heads=[0])])
    assert theirs(TREEBANK, written) == pytest.approx((80, 40))


def test_the_ud_scorer_scores_a_treebank_as_we_do(data_folder):
    path, chance = data_folder / "ewt/en_ewt-ud-dev.conllu", random.Random(0)
    tally, outputs = Tally(metric_for("parse")), []
    for gold in read_examples(path, PARSE):
        root = gold.heads.index(0) + 1
        heads = [root if head and chance.random() < 0.3 else head for head in gold.heads]
        labels = [chance.choice([label, label, "nmod:poss"]) for label in gold.labels]
        outputs.append(Output(labels, heads))
        tally.add(gold, outputs[-1])
    ours = tally.score, tally.metric.extras(tally.counts)["las"]
    written = read_document(path, PARSE).render(outputs)
    assert theirs(path.read_text(), written) == pytest.approx(ours)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4\tcase", "9\tcase", ":5: the head 9 is not"),
        ("4\tcase", "_\tcase", ":5: the head '_' is not"),
        ("1\tobl", "3\tobl", ":7: word 4 is its own ancestor"),
        ("3\tel", "5\tel", ":6: the ID '5' is out of sequence"),
        ("\t4:det\t_", "\t4:det", ":6: .* this line has 9"),
    ],
)
def test_a_fault_is_named_with_its_line(saved, old, new, message):
    with pytest.raises(FileError, match=message):
        read_examples(saved(TREEBANK.replace(old, new)), PARSE)
