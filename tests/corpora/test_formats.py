"""One small corpus in every form, and the faults that each form can have."""

import json
import unicodedata

import pytest
from msgspec.structs import replace

from streaming_bls.corpora import read_document, read_examples, read_labels, write_examples
from streaming_bls.corpora.generated import generate
from streaming_bls.errors import FileError
from streaming_bls.events.decision import Output
from streaming_bls.spec import Spec
from streaming_bls.text.tokeniser import Tokeniser

TAG, CHUNK, PARSE = Spec(task="tag"), Spec(task="chunk"), Spec(task="parse")
TOKENS = [["#", "Ann", "Lee", "Bo", ",", "Rome"], ["#go", '"', "Oslo"]]
LABELS = [["O", "B-PER", "I-PER", "B-PER", "O", "B-LOC"], ["O", "O", "B-LOC"]]
TEXTS = ["# Ann Lee Bo, Rome", '#go "Oslo']
SPANS = [[[2, 9, "PER"], [10, 12, "PER"], [14, 18, "LOC"]], [[5, 9, "LOC"]]]


def rows(pattern="{token}\t{label}\n", labels=LABELS, between="\n", quote=False):
    def cell(token):
        return '"' + token.replace('"', '""') + '"' if quote and token in ',"' else token

    return between.join(
        "".join(
            pattern.format(token=cell(token), label=label, s=s, t=t, first="" if t > 1 else s)
            for t, (token, label) in enumerate(zip(*sentence, strict=True), 1)
        )
        for s, sentence in enumerate(zip(TOKENS, labels, strict=True), 1)
    )


def scheme(labels):
    return rows(labels=[sentence.split() for sentence in labels.split("|")])


def objects(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def json_lines(**columns):
    return "".join(json.dumps(record) + "\n" for record in objects(**columns))


FORMS = {
    "tabs.txt": rows(),
    "spaces.txt": rows("{token} {label}\n"),
    "aligned.txt": rows("  {token:8}  {label} \t\n", between=" \t\n\n\n"),
    "mixed.txt": rows().replace("\t", " ", 2),
    "docstart.txt": "-DOCSTART- -X- -X- O\n\n" + rows(between="-DOCSTART-\n"),
    "comments.txt": "# A corpus of names\n# id = 1\n" + rows(between="\n# id = 2\n# second\n"),
    "comment.txt": "# Names\n" + rows("{token} {label}\n"),
    "vertical.txt": '<doc id="1">\n<s>\n' + rows(between="</s>\n<s>\n") + "</s>\n</doc>\n",
    "numbered.txt": rows("{t}\t{token}\t{label}\n"),
    "header.tsv": "Word\tTag\n" + rows(),
    "header.txt": "word label\n" + rows("{token} {label}\n"),
    "quoted.tsv": rows(quote=True),
    "iob1.txt": scheme("O I-PER I-PER B-PER O I-LOC|O O I-LOC"),
    "ioe.txt": scheme("O I-PER E-PER I-PER O I-LOC|O O I-LOC"),
    "bioes.txt": scheme("O B-PER E-PER S-PER O S-LOC|O O S-LOC"),
    "bilou.txt": scheme("o b-per l-per u-per o u-loc|o o u-loc"),
    "either-case.txt": scheme("O B_PER i-per B-Per o LOC-B|O O b-LOC"),
    "slashes.txt": rows("{token}/{label} "),
    "sentence.csv": "sentence,word,tag\n" + rows("{s},{token},{label}\n", between="", quote=True),
    "merged.csv": "Sentence #,Word,Tag\n" + rows("{first},{token},{label}\n", quote=True),
    "titled.csv": "sep=;\nMy data;;\n\nTag;Token;Sentence ID;\n"
    + rows("{label};{token};{s};\n", quote=True),
    "sentence.tsv": "sent_id\ttoken\tner\n" + rows("{s}\t{token}\t{label}\n", between=""),
    "documents.csv": "doc,sentence,word,tag\n" + rows("{s},0,{token},{label}\n", quote=True),
    "bare.csv": rows("{token},{label}\n", between=",\n", quote=True),
    "rows.csv": 'sentence,labels\n"# Ann Lee Bo , Rome",O B-PER I-PER B-PER O B-LOC\n'
    '"#go ""Oslo",O O B-LOC\n',
    "frame.csv": ",tokens,ner_tags\n"
    + "".join(
        f'{n},"{str(TOKENS[n]).replace(chr(34), 2 * chr(34))}","{LABELS[n]}"\n' for n in (0, 1)
    ),
    "tokens.jsonl": json_lines(tokens=TOKENS, labels=LABELS),
    "hub.jsonl": json_lines(id=[0, 1], words=TOKENS, pos_tags=TOKENS, ner_tags=LABELS),
    "array.json": json.dumps(objects(tokens=TOKENS, tags=LABELS), indent=1),
    "triples.jsonl": json_lines(text=TEXTS, label=SPANS),
    "pairs.json": json.dumps([[t, {"entities": s}] for t, s in zip(TEXTS, SPANS, strict=True)]),
    "spans.jsonl": json_lines(
        text=TEXTS, spans=[[{"start": a, "end": b, "label": c} for a, b, c in s] for s in SPANS]
    ),
}


def contents(examples):
    return [e.input.tokens for e in examples], [e.labels for e in examples]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_the_same(saved, name):
    examples = read_examples(saved(FORMS[name], name), CHUNK)
    assert contents(examples) == (TOKENS, LABELS)
    assert not any(example.input.columns for example in examples)


@pytest.mark.parametrize("name", FORMS)
def test_predictions_are_written_in_the_files_own_form(saved, name):
    predicted = [["B-X", "O", "O", "B-Y", "I-Y", "O"], ["O", "B-X", "B-X"]]
    document = read_document(saved(FORMS[name], name), CHUNK)
    written = document.render([Output(labels) for labels in predicted])
    assert contents(read_examples(saved(written, name), CHUNK)) == (TOKENS, predicted)


@pytest.mark.parametrize(
    ("name", "text", "written"),
    [
        ("a.txt", "He\nruns\n\nNew York\n", "He\tA\nruns\tA\n\nNew York\tA\n"),
        ("a.txt", "He runs, fast\n", "He\tA\nruns\tA\n,\tA\nfast\tA\n\n"),
        ("a.txt", "He runs\n", "He\tA\nruns\tA\n\n"),
        ("a.txt", "He PRP\nruns VBZ\n. .\n", "He A\nruns A\n. A\n"),
        ("a.csv", "sentence,word\n1,He\n2,Go\n", "sentence,word,label\n1,He,A\n2,Go,A\n"),
        ("a.csv", "text\nHe runs.\n", "text,label\nHe runs .,A A A\n"),
        (
            "a.jsonl",
            '{"text": "Go."}',
            '{"text": "Go.", "tokens": ["Go", "."], "labels": ["A", "A"]}\n',
        ),
    ],
)
def test_unlabelled_files(saved, name, text, written):
    document = read_document(saved(text, name), TAG)
    assert document.render([Output(["A"] * len(i.tokens)) for i in document.inputs]) == written


@pytest.mark.parametrize(
    "token", ["New York", "a\u2028b", "\u2028", "\xa0", " ", "# x", '"a"', "{"]
)
def test_odd_tokens_between_tabs(saved, token):
    examples = read_examples(saved(f"{token}\tA\nb\tB\nc\tB\n\n{token}\tC\n"), TAG)
    assert contents(examples) == ([[token, "b", "c"], [token]], [["A", "B", "B"], ["C"]])


def test_columns_between_token_and_label_are_inputs(saved):
    table = "Sentence #,Word,POS,Tag\nSentence: 1,He,PRP,B-NP\n,runs,VBZ,O\n"
    for path in (saved("He PRP B-NP\nruns VBZ O\n"), saved(table, "a.csv")):
        assert read_examples(path, CHUNK)[0].input.columns == [["PRP", "VBZ"]]


def test_a_model_fixes_the_columns_and_the_spelling_of_types(saved):
    model = replace(CHUNK, labels=("O", "B-person", "I-person"))
    assert read_examples(saved("Ann b-person\n"), model)[0].labels == ["B-person"]
    assert read_examples(saved("Ann NNP B-person\n"), model)[0].input.columns == []
    with pytest.raises(FileError, match=r":1: this sentence has 0 input .* the model takes 1"):
        read_examples(saved("Ann B-person\n"), replace(model, columns=1))


def test_types_to_keep(saved):
    examples = read_examples(saved(rows()), replace(CHUNK, keep_types=("loc",)))
    assert examples[0].labels == ["O"] * 5 + ["B-LOC"]
    with pytest.raises(FileError, match="the file has LOC, PER"):
        read_examples(saved(rows()), replace(CHUNK, keep_types=("NP",)))


def test_bare_types_and_untyped_spans(saved):
    assert read_examples(saved("a PER\nb PER\nc O\n"), CHUNK)[0].labels == ["B-PER", "I-PER", "O"]
    assert read_examples(saved("a B\nb I\n"), CHUNK)[0].labels == ["B-CHUNK", "I-CHUNK"]


def test_labels_are_composed_and_tokens_left_alone(saved):
    example = read_examples(saved(unicodedata.normalize("NFD", "é É\n")), TAG)[0]
    assert (example.input.tokens, example.labels) == (["e\u0301"], ["É"])


@pytest.mark.parametrize("span", [[3, 7, "LOC"], [5, 9, "LOC"], [2, 8, "LOC"], ["3", 7.0, "LOC"]])
def test_spans_in_code_points_in_utf16_or_with_spaces(saved, span):
    line = json.dumps({"text": "😀😀 Oslo rocks", "entities": [span]})
    assert read_examples(saved(line), CHUNK)[0].labels == ["O", "O", "B-LOC", "O"]


def test_spans_counted_before_the_text_was_decomposed(saved):
    text = unicodedata.normalize("NFD", "Zoë à Oslo")
    line = json.dumps({"text": text, "spans": [[0, 3, "PER"], [6, 10, "LOC"]]})
    assert read_examples(saved(line), CHUNK)[0].labels == ["B-PER", "O", "B-LOC"]


def test_a_span_cuts_our_tokens_and_a_model_gets_its_own(saved):
    path = saved(json.dumps({"text": "a Londoner", "spans": [[2, 8, "LOC"]]}))
    assert read_examples(path, CHUNK)[0].input.tokens == ["a", "London", "er"]
    assert read_examples(path, CHUNK, tokeniser=Tokeniser(2))[0].labels == ["O", "B-LOC"]
    assert read_examples(path, CHUNK, tokeniser=Tokeniser(2))[0].exact.labels == ["O", "B-LOC", "O"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "\n \n", "is empty"),
        ("a.txt", "a O\nb\nc O\n", ":2: this line has 1 field"),
        ("a.txt", "#tag\na O\nc O\n", ":1: this line has 1 field"),
        ("a.txt", "a O\nNew York O\nc O\n", ":2: .* put tabs"),
        ("a.txt", "a\nb\n", ":1: expected a token and its label"),
        ("a.txt", "a B-NP\nb NN\n", ":2: 'NN' is not a span label"),
        ("a.txt", "a O\n" * 10_001, ":1: .* breaks between sentences missing"),
        ("a.txt", "a O\n" + "é" * 5000 + " O\n", ":2: .* longer than 8192 bytes"),
        ("a.csv", "sentence,word,tag\n1,a,O\n1,,,O\n", ":3: this row has 4 cells"),
        ("a.csv", 'sentence,word,tag\n1,",O\n1,b,O\n', ":2: a quoted cell"),
        ("a.csv", "sentence,word,tag\n1,a,O\n1,b,\n", ":3: 'b' has no label"),
        ("a.csv", "sentence,word,tag\n1,#NAME?,O\n", ":2: .* formula"),
        ("a.csv", "sentence,word,colour\n1,a,O\n", ":1: .* call it `label`"),
        ("a.csv", "sentence,tag\n1,O\n", ":1: .* call it `token`"),
        ("a.csv", "sentence,tags\na b c,O O\n", ":2: there are 3 tokens and 2 labels"),
        (
            "a.jsonl",
            '{"tokens": ["a"], "labels": ["O"]}\n{"tokens": ["a"\n{}',
            ":2: .* not valid JSON",
        ),
        (
            "a.jsonl",
            '{"tokens": ["a"], "ner_tags": [3]}',
            ":1: the labels are numbers; give --labels",
        ),
        ("a.jsonl", '{"tokens": ["a"]}', ":1: this sentence has no labels"),
        ("a.jsonl", '{"tokens": ["\\ud83d"], "labels": ["O"]}', ":1: .* surrogate"),
        ("a.jsonl", '{"text": "a b", "spans": [[0, 9, "X"]]}', ":1: .* not within 0-3"),
        ("a.jsonl", '{"text": "a b", "spans": [[0, 3, "X"], [2, 3, "Y"]]}', ":1: .* overlaps"),
        ("a.jsonl", '{"text": "in Oslo", "spans": [[3, 6, "X"]]}', ":1: .* must be exclusive"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_named_with_its_line(saved, name, text, message):
    with pytest.raises(FileError, match=message):
        read_examples(saved(text, name), CHUNK)


@pytest.mark.parametrize("spec", [TAG, CHUNK, PARSE], ids=lambda spec: spec.task)
@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.txt.gz"])
def test_written_examples_read_back(tmp_path, spec, name):
    examples = generate("chat", spec.task, 50)
    write_examples(tmp_path / name, examples, spec)
    assert read_examples(tmp_path / name, spec) == examples


def test_a_token_that_would_break_its_row_is_not_written(tmp_path):
    examples = generate("chat", "tag", 1)
    examples[0].input.tokens[0] = "two\nlines"
    with pytest.raises(FileError, match=r"use \.jsonl"):
        write_examples(tmp_path / "a.txt", examples, TAG)


def test_label_files(saved):
    assert read_labels(saved("\ufeff# Penn tags\r\nNN \r\n\r\n#")) == ["NN", "#"]
    assert read_labels(saved('{"B-X": 1, "O": 0}')) == ["O", "B-X"]
    with pytest.raises(FileError, match=":2: expected one label"):
        read_labels(saved("NN\nVB\t12\n"))
