"""Files of texts with classes: every format gives the same examples, or says why not."""

import json

import pytest

from streaming_bls.corpora import read_corpus, read_document, read_examples, write_examples
from streaming_bls.errors import FileError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.spec import Spec

SPEC = Spec(task="classify")
ROWS = [("my card, gone", "lost"), ('a "fee"?', "fee"), ("café closed", "lost"), ("2 fees", "fee")]


def lines(form, head=""):
    quoted = (('"' + text.replace('"', '""') + '"', text, label) for text, label in ROWS)
    return head + "".join(form.format(q=q, t=t, l=label) + "\n" for q, t, label in quoted)


FILES = {
    "a.csv": lines("{q},{l}", "text,label\n"),
    "b.csv": lines("7;{l};{q};", "Tickets;;;\n;;;\nId;Intent;Utterance;\n").replace("\n", "\r\n"),
    "c.csv": lines("{l},{q}"),
    "e.tsv": lines("{t}\t{l}"),
    "f.csv": lines("{q},1,{l}", "text,label,label_text\n"),
    "train.txt": lines("__label__{l} {t}"),
    "last.txt": lines("{t} __label__{l}"),
    "a.jsonl": "\n".join(json.dumps({"text": text, "label": [label]}) for text, label in ROWS),
    "a.json": json.dumps([{"query": text, "cats": {label: 1.0, "x": 0.0}} for text, label in ROWS]),
}


def pairs(file, **options):
    examples = read_examples(file, SPEC, ReadingSettings(**options))
    return [(*each.input.tokens, *each.labels) for each in examples]


def saved(path, content):
    path.write_bytes(content.encode())
    return path


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_and_takes_its_answers_back(tmp_path, name):
    file = saved(tmp_path / name, FILES[name])
    assert pairs(file) == ROWS
    answers = [Output([label]) for label in "xyxy"]
    saved(file, read_document(file, SPEC).render(answers))
    assert pairs(file) == [(text, label) for (text, _), label in zip(ROWS, "xyxy", strict=True)]


def test_two_files_parquet_and_what_is_written(tmp_path):
    texts, labels = saved(tmp_path / "in", lines("{t}")), saved(tmp_path / "out", lines("{l}"))
    assert pairs(f"{texts},{labels}") == ROWS
    assert [it.tokens for it in read_document(texts, SPEC).inputs] == [[it] for it, _ in ROWS]
    write_examples(tmp_path / "a.jsonl", read_corpus(f"{texts},{labels}", SPEC).examples, SPEC)
    assert pairs(tmp_path / "a.jsonl") == ROWS

    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    names = {"info": {"features": {"label": {"_type": "ClassLabel", "names": ["lost", "fee"]}}}}
    columns = {"text": [text for text, _ in ROWS], "label": [0, 1, 0, 1]}
    table = arrow.table(columns, metadata={"huggingface": json.dumps(names)})
    parquet.write_table(table, tmp_path / "a.parquet")
    assert pairs(tmp_path / "a.parquet") == ROWS


def test_any_text_reads_back_from_a_table_with_its_words_or_costs_only_itself(tmp_path):
    kept = ["a\r\n\r\nform's text\r\n", " padded ", "old\rMac", '"a"', "=1+1 ", "#1", "#N/A here"]
    unfit = ["#N/A", " #NAME?", "-DOCSTART-", "a\0b"]
    examples, causes = [Example(Input([text]), ["fee"]) for text in unfit + kept], []
    assert write_examples(tmp_path / "a.csv", examples, SPEC, causes.append) == len(kept)
    assert len(causes) == len(unfit)
    assert [text.split() for text, _ in pairs(tmp_path / "a.csv")] == [it.split() for it in kept]


def test_of_two_columns_with_unknown_names_the_more_varied_is_the_text(tmp_path):
    assert pairs(saved(tmp_path / "a.csv", lines("0,{l},{q}", ",Thema,Frage\n"))) == ROWS


def test_options_choose_the_columns_and_name_numbers(tmp_path):
    file = saved(tmp_path / "a.csv", lines("x,{q},1,{l}", "text,Mail,Queue,label\n"))
    names = str(saved(tmp_path / "names", "zero\none\n"))
    found = pairs(file, token_column="mail", answer_column="3", labels=names)
    assert found == [(text, "one") for text, _ in ROWS]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "text,label\nfine,a\n ,b\n", "a.csv:3: the text is empty"),
        ("a.csv", "text,label\nfine,a\nlost,\n", "a.csv:3: 'lost' has no label"),
        ("a.csv", "text,label\nfine,a\nnot, quoted,b\n", "a.csv:3: this row has 3 cells"),
        ("a.csv", "text,label\n", "holds no texts"),
        ("a.csv", "text,team,urgency\nfine,a,b\n", "holds the label; .* --answer-column"),
        ("a.txt", "one text\nand another\n", "a text and a label on each line"),
        ("a.txt", "__label__a __label__b both\n", "a.txt:1: this text has 2 labels"),
        ("a.txt", "__label__a fine\n__label__b\n", "a.txt:2: the text is empty"),
        ("a.jsonl", '{"text": ["a"], "label": "b"}', "expected a string"),
        ("a.jsonl", '{"text": "a", "label": "b"}\n{"text": NaN, "label": "b"}', ":2: the text is"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(FileError, match=cause):
        pairs(saved(tmp_path / name, content))
