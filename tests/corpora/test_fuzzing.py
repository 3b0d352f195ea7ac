"""Whatever is done to a file, a reader gives sound sentences or a FileError."""

import gzip
import random
import re

import pytest

from streaming_bls.corpora import read_document, read_examples
from streaming_bls.errors import FileError
from streaming_bls.events.decision import Output
from streaming_bls.scores.spans import labels_of, spans_of
from streaming_bls.spec import Spec

ROUNDS = 150
SEEDS = {
    "a.txt": "-DOCSTART- O\n\n# id = 1\nHe PRP B-NP\nruns VBZ O\n\nGo VB B-VP\n",
    "a.tsv": "He\tPRP\t2\tnsubj\nruns\tVBZ\t0\troot\n",
    "b.txt": "He/B-NP runs/O\nGo/B-VP now/O\n",
    "a.conllu": "# c\n1-2\tab\t_\t_\t_\t_\t_\t_\t_\t_\n1\ta\t_\tX\t_\t_\t0\troot\t_\t_\n"
    "2\tb\t_\tY\t_\t_\t1\tdep\t_\t_\n",
    "a.csv": 'sentence,word,pos,head,label\n1,He,PRP,2,B-NP\n,",",X,0,O\n2,Go,VB,0,B-VP\n',
    "b.csv": "sentence,head,labels\nHe runs,2 0,B-NP O\n\"['Go', 'on']\",0 1,O O\n",
    "c.csv": "He,2,B-NP\nruns,0,O\n,,\nGo,0,O\n",
    "a.jsonl": '{"tokens": ["a", "b"], "columns": [["x", "y"]], "labels": ["B-X", "O"], '
    '"heads": [0, 1], "references": ["c"], "candidates": [{"id": "a", "features": {"f": 1}}]}\n',
    "b.json": '[{"text": "😀 in Oslo", "spans": [{"start": 5, "end": 9, "label": "L"}]},\n'
    '{"tokens": ["a"], "spans": [[0, 1, "L"]]}]',
    "c.txt": "BOS a b EOS\tO B-X O intent\nBOS c d EOS\tO O O other\n",
    "d.csv": 'id,text,label\n1,in Oslo,"[[3, 7, ""L""]]"\n2,no,[]\n',
    "b.tsv": "#FORMAT=WebAnno TSV 3.3\n#T_SP=a.POS|PosValue\n#T_SP=a.NamedEntity|value\n\n"
    "#Text=a b\n1-1\t0-1\ta\tN\tX[1]\n1-2\t2-3\tb\tV\tX[1]\n",
    "c.json": '[{"data": {"text": "a b"}, "annotations": [{"completed_by": 1, "result": '
    '[{"type": "labels", "value": {"start": 0, "end": 1, "labels": ["L"]}}]}]}]',
    "d.json": '[{"paragraphs": [{"sentences": [{"tokens": '
    '[{"orth": "a", "tag": "N", "ner": "U-X", "head": 0, "dep": "ROOT"}]}]}]}]',
    "b.jsonl": '{"text": "a b", "tokens": [{"text": "a"}, {"text": "b"}], "answer": "accept", '
    '"spans": [{"start": 0, "end": 1, "token_start": 0, "token_end": 0, "label": "L"}]}',
    "d.txt": "1|t|a b\n1|a|c\n1\t0\t1\ta\tL\tD1\n1\tCID\tD1\tD2\n",
    "b.conllu": "# global.Entity = eid-etype\n1\ta\t_\tX\t_\t_\t0\troot\t_\tEntity=(e1-x\n"
    "2\tb\t_\tY\t_\t_\t1\tdep\t_\tEntity=e1)\n",
    "e.json": '{"classes": ["L"], "annotations": [["a b", {"entities": [[0, 1, "L"]]}], null]}',
    "c.jsonl": '{"body": "a b", "source": "web", "label": [[2, 3, "L"]]}',
    "a.nbest": "0 ||| a b ||| lm: 1 tm= 2 3 ||| 1\n1 ||| c ||| f=1 ||| 2\n",
    "a.pairs": "a b ||| c d ||| 0-0\ne ||| f\ng\th\n",
}
JUNK = [
    *'\t\n\r ,;|"#_-[]{}:0\0\u2028\ufeff²é',
    "",
    "-1",
    "99",
    "1e999",
    "null",
    "true",
    "[]",
    "{}",
]
JUNK += ['""', "\n\n", "|||", "9" * 5000, "[" * 5000, '"\\ud800"', "B-", "word", "text"]
VALUES = ["null", "true", "-1", "2.5", "1e999", "NaN", "9" * 30, '""', "[]", "[[]]", "{}", "[null]"]


def damage(text, chance):
    pieces = re.findall(r'"[^"]*"|\w+|.', text, re.DOTALL)
    if text[0] in "[{" and chance.random() < 0.7:  # Other damage seldom leaves valid JSON.
        at = chance.choice([at for at, piece in enumerate(pieces) if piece[0] in '"0123456789'])
        pieces[at] = chance.choice([*VALUES, *(piece for piece in pieces if piece[0] == '"')])
        return "".join(pieces).encode()
    for _ in range(chance.randint(1, 3)):
        at, length = chance.randrange(len(pieces)), chance.choice([0, 1, 1, 1, 4, 40])
        pieces[at : at + length] = [chance.choice(chance.choice([JUNK, pieces]))]
    data = "".join(pieces).encode(chance.choice(["utf-8"] * 9 + ["utf-16"]))
    if chance.random() < 0.1:
        data = bytearray(chance.choice([data, gzip.compress(data, mtime=0)]) + b" ")
        data[chance.randrange(len(data))] = chance.randrange(256)
    return bytes(data)


def check_examples(file, spec):
    for example in read_examples(file, spec):
        length = len(example.input.tokens)
        if spec.task in ("rerank", "translate"):
            assert example.references
            assert example.input.candidates if spec.task == "rerank" else length
            continue
        assert length and all(example.input.tokens)
        answers = example.heads if spec.task == "parse" else example.labels
        assert {len(column) for column in [answers, *example.input.columns]} == {length}
        assert all(0 <= head <= length for head in example.heads or ())
        if spec.task == "chunk":
            assert labels_of(spans_of(example.labels), length) == example.labels


def check_rendering(file, spec):
    document, outputs = read_document(file, spec), []
    for given in document.inputs:
        length = len(given.tokens)
        by_task = {
            "parse": Output(heads=list(range(length))),
            "rerank": Output(ranking=list(range(len(given.candidates or ())))),
            "translate": Output(translation="x"),
        }
        outputs.append(by_task.get(spec.task, Output(["B-X"] * length)))
    assert document.render(outputs).encode()


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_files(saved, name):
    chance, accepted = random.Random(name), 0
    references = saved("x\ny\n", "references")
    for _ in range(ROUNDS):
        path = saved(damage(SEEDS[name], chance), name)
        for task in ("tag", "chunk", "parse", "rerank", "translate"):
            file = f"{path},{references}" if name == "a.nbest" else path
            for check in (check_examples, check_rendering):
                try:
                    check(file, Spec(task=task, columns=chance.randrange(2)))
                    accepted += 1
                except FileError as error:
                    assert "\n" not in str(error)
    assert ROUNDS / 20 < accepted < ROUNDS * 9
