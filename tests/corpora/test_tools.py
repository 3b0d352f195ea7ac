"""The exports of annotation tools, beyond the plain ones in `cases`."""

import json
from typing import get_args

import pytest

from streaming_bls.corpora import read_corpus, read_document, write_examples
from streaming_bls.corpora.formats import FORMATS
from streaming_bls.errors import FileError
from streaming_bls.events.decision import Output
from streaming_bls.scores.spans import spans_of
from streaming_bls.settings.reading import FormatName, ReadingSettings
from streaming_bls.spec import Spec

TEXT = "Ann Lee saw Rome."
ANN, ROME = ("Ann Lee", "PER"), ("Rome", "LOC")


def read(path, task="chunk", **options):
    return read_corpus(path, Spec(task=task), ReadingSettings(**options))


def spans(path, **options):
    return [
        (" ".join(example.input.tokens[start:end]), kind)
        for example in read(path, **options).examples
        for kind, start, end in spans_of(example.labels)
    ]


def lines(*objects):
    return "\n".join(map(json.dumps, objects))


def test_the_option_lists_every_format():
    assert {*FORMATS, "fasttext"} == set(get_args(FormatName))  # That holds only classes.


@pytest.mark.parametrize(
    "span",
    [
        {"begin": 12, "end": 16, "type": "LOC"},
        {"BeginOffset": 12, "EndOffset": 16, "Type": "LOC", "Text": "Rome"},
        {"offset": 12, "length": 4, "category": "LOC"},
        {"start_char": 12, "end_char": 16, "label": "LOC"},
        {"offsets": [[12, 16]], "type": "LOC", "text": ["Rome"]},
        {"start": 12, "end": 16, "value": "the capital", "entity": "LOC"},
        ["LOC", 12, 16],
        ["Rome", 12, 16, "LOC"],
    ],
    ids=str,
)
def test_shapes_of_a_span(saved, span):
    assert spans(saved(lines({"text": TEXT, "found": [span]}))) == [ROME]


def test_another_systems_spans_are_never_the_answers(saved):
    guess = [{"start": 0, "end": 3, "label": "X"}]
    path = saved(lines({"text": TEXT, "base": {"spans": guess}, "predictions": guess}))
    with pytest.raises(FileError, match="has no labels"):
        read(path)


def test_a_base_is_read_beside_the_answers_and_written_again(saved, tmp_path):
    base = {"spans": [{"start": 0, "end": 3, "label": "X", "confidence": 0.5}]}
    examples = read(saved(lines({"text": TEXT, "base": base, "spans": []}))).examples
    write_examples(tmp_path / "a.jsonl", examples, Spec(task="chunk"))
    for example in (*examples, *read(tmp_path / "a.jsonl").examples):
        assert (example.labels[0], example.input.base.labels[:2]) == ("O", ["B-X", "O"])
        assert example.input.base.confidence[0] == 0.5
    with pytest.raises(FileError, match=":1: `base` needs `labels`, one for each token"):
        read(saved(lines({"text": TEXT, "base": {"labels": ["O"]}, "spans": []})))


@pytest.mark.parametrize(
    ("text", "start"),
    [("😀\r\n😀 in Rome now", 9), ("é ü é in Rome now", 12), ("a\nb\nc in Rome now", 11)],
    ids=["utf16-crlf", "utf8", "lost-crlf"],
)
def test_offsets_in_other_units(saved, text, start):
    assert spans(saved(lines({"text": text, "spans": [[start, start + 4, "LOC"]]}))) == [ROME]


def test_offsets_that_fit_in_two_ways_are_refused(saved):
    path = saved(lines({"text": "😀我去北京了", "spans": [[4, 6, "LOC"]]}))
    with pytest.raises(FileError, match=r"codepoint` reads .*京了.*utf16` reads .*北京"):
        read(path)
    assert spans(path, offset_unit="utf16") == [("北 京", "LOC")]


def test_shifted_spans_are_refused(saved):
    with pytest.raises(FileError, match="2 of 2 spans start inside a word"):
        read(saved(lines({"text": TEXT, "spans": [[1, 6, "PER"], [13, 17, "LOC"]]})))


def test_spans_that_count_tokens_beside_a_text(saved):
    tokens = ["Ann", "Lee", "saw", "Rome", "."]
    record = {"text": TEXT, "tokens": tokens, "spans": [[0, 2, "PER"], [3, 4, "LOC"]]}
    assert spans(saved(lines(record))) == [ANN, ROME]


def test_a_missing_key_of_spans_is_not_taken_for_no_spans(saved):
    path = saved(lines({"text": TEXT, "spans": [[12, 16, "LOC"]]}, {"text": "Not seen yet."}))
    with pytest.raises(FileError, match=r":2: .* `--answer-column spans`"):
        read(path)
    assert len(read(path, answer_column="spans").examples) == 2


def test_prodigy_joins_passes_over_one_text_and_leaves_out_binary_answers(saved):
    task = {"text": TEXT, "_input_hash": 1, "answer": "accept"}
    path = saved(
        lines(
            task | {"spans": [{"start": 0, "end": 7, "label": "PER"}]},
            task | {"spans": [{"start": 12, "end": 16, "label": "LOC"}]},
            task | {"text": "Bo saw Oslo", "_view_id": "ner", "spans": []},
        )
    )
    assert spans(path) == [ANN, ROME]
    assert read(path).notes.total() == 1


def annotation(user, *found, **more):
    results = [
        {"from_name": "ner", "to_name": "t", "type": "labels", "value": value}
        for value in ({"start": a, "end": b, "labels": [kind]} for a, b, kind in found)
    ]
    return {"completed_by": user, "result": results, **more}


def test_label_studio_reads_only_finished_work_of_one_annotator(saved):
    def task(*annotations):
        guess = [annotation(0, (0, 3, "X"))]
        return {"data": {"body": TEXT}, "annotations": annotations, "predictions": guess}

    tasks = [
        task(annotation(1, (0, 7, "PER"), updated_at="2"), annotation(2, updated_at="1")),
        task(annotation(1, was_cancelled=True)),
        task(),
        task(annotation(1), annotation(2, (12, 16, "LOC"), ground_truth=True)),
    ]
    path = saved(json.dumps(tasks, indent=1), "project.json")
    with pytest.raises(
        FileError, match=r"`--annotator 2` reads no span; `--annotator 1` reads PER"
    ):
        read(path)
    assert spans(path, annotator="latest") == [ANN, ROME]
    assert spans(path, annotator="2") == [ROME]
    assert len(read(path, annotator="latest").examples) == 2


def test_label_studio_tables_keep_empty_annotations_and_line_ends(saved):
    cell = json.dumps([{"start": 6, "end": 10, "labels": ["LOC"]}]).replace('"', '""')
    table = f'annotation_id,annotator,id,label,text\n1,1,1,"{cell}"," in \r\nRome"\n'
    path = saved(table + "2,1,2,,Nothing here\n,,3,,Never annotated\n", "a.csv")
    assert (spans(path), len(read(path).examples)) == ([ROME], 2)


def test_a_data_frame_of_python_tuples(saved):
    table = f"text;entities\n{TEXT};[(0, 7, 'PER'), (12, 16, 'LOC')]\nNo one;[]\n"
    assert spans(saved(table, "a.csv")) == [ANN, ROME]


def test_a_brat_collection(saved, tmp_path):
    saved("Ann\r\nLee saw Rome.", "a.txt")
    saved("T1\tPER 0 3;5 8\tAnn Lee\nA1\tNegated T1\n#1\tAnnotatorNotes T1\tok\n", "a.ann")
    saved("Nothing.", "b.txt"), saved("", "b.ann")
    saved("Bank of Rome", "c.txt")
    saved("T1\tORG 0 12\tBank of Rome\nT2\tLOC 8 12\tRome\n", "c.ann")
    assert spans(tmp_path / "a.txt") == [ANN]
    with pytest.raises(FileError, match=r"c\.ann.* overlaps .* `--overlaps longest`"):
        read(tmp_path)
    assert spans(tmp_path, overlaps="longest") == [ANN, ("Bank of Rome", "ORG")]
    only_places = Spec(task="chunk", keep_types=("LOC",))
    assert read_corpus(tmp_path / "c.ann", only_places).examples[0].labels == ["O", "O", "B-LOC"]


WEBANNO = r"""#FORMAT=WebAnno TSV 3.3
#T_SP=de.tudarmstadt.ukp.dkpro.core.api.lexmorph.type.pos.POS|PosValue|coarseValue
#T_SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|identifier|value
#T_SP=webanno.custom.Term|kind
#T_RL=de.tudarmstadt.ukp.dkpro.core.api.syntax.type.dependency.Dependency|DependencyType|flavor|BT_x.POS


#Text=Ann Lee_x left Romes
1-1 0-3 Ann NNP PROPN *[1]|*[2] PER[1]|first\_name[2] _ nsubj basic 1-3
1-2 4-9 Lee\_x NNP PROPN *[1] PER[1] _ flat basic 1-1
1-3 10-14 left VBD VERB _ _ act root basic 1-3
1-4 15-20 Romes NNP PROPN _ _ _ obj basic 1-3
1-4.1 15-19 Rome _ _ * LOC _ _ _ _
""".replace(" ", "\t").replace("WebAnno\tTSV\t", "WebAnno TSV ")


def test_webanno_layers_stacked_spans_escapes_and_parts_of_tokens(saved):
    path = saved(WEBANNO, "a.tsv")
    with pytest.raises(FileError, match=r"NamedEntity\.value` reads .*Term\.kind` reads 'act'"):
        read(path)
    assert spans(path, answer_column="Term") == [("left", "act")]
    found = spans(path, answer_column="value", overlaps="longest")
    assert found == [("Ann Lee_x", "PER"), ("Romes", "LOC")]
    assert read(path, "tag").examples[0].labels == ["PROPN", "PROPN", "VERB", "PROPN"]
    tree = read(path, "parse").examples[0]
    assert (tree.heads, tree.labels) == ([3, 1, 0, 3], ["nsubj", "flat", "root", "obj"])


def test_a_cas_counts_utf16(saved):
    places = [(0, 2), (3, 6), (7, 10)]
    xmi = (
        '<?xml version="1.0"?><xmi:XMI xmlns:xmi="x" xmlns:cas="c" xmlns:t="t">'
        + "".join(f'<t:Token begin="{begin}" end="{end}"/>' for begin, end in places)
        + '<t:NamedEntity xmi:id="9" sofa="1" begin="3" end="10" value="PER"/>'
        + '<cas:Sofa sofaString="😀 Ann Lee"/></xmi:XMI>'
    )
    structures = [
        {"%TYPE": "uima.cas.Sofa", "sofaString": "😀 Ann Lee"},
        {"%TYPE": "webanno.custom.Name", "@sofa": 1, "begin": 3, "end": 10, "kind": "PER"},
    ]
    assert spans(saved(xmi, "a.xmi")) == [ANN]
    assert spans(saved(json.dumps({"%FEATURE_STRUCTURES": structures}), "a.json")) == [ANN]


def test_what_spacy_writes(saved):
    from spacy.tokens import Doc, DocBin
    from spacy.training import docs_to_json
    from spacy.vocab import Vocab

    doc = Doc(
        Vocab(),
        words=["Ann", "Lee", "ran", "See", "Rome"],
        pos=["PROPN", "PROPN", "VERB", "VERB", "PROPN"],
        heads=[2, 0, 2, 3, 3],
        deps=["nsubj", "flat", "ROOT", "ROOT", "obj"],
        ents=["B-PER", "I-PER", "O", "O", "B-LOC"],
    )
    for path in (
        saved(DocBin(docs=[doc]).to_bytes(), "a.spacy"),
        saved(json.dumps([docs_to_json(doc)]), "a.json"),
        saved(json.dumps(doc.to_json()), "a.jsonl"),
    ):
        assert spans(path) == [ANN, ROME]
        assert read(path, "tag").examples[0].labels[:3] == ["PROPN", "PROPN", "VERB"]
        tree = read(path, "parse").examples[0]
        assert (tree.heads[:3], tree.labels[:3]) == ([3, 1, 0], ["nsubj", "flat", "root"])
    with pytest.raises(FileError, match="spaCy cannot read"):
        read(saved(b"x\x9c", "b.spacy"))


@pytest.mark.parametrize("kind", ["Sequence", "List"])
def test_parquet_names_its_tags(tmp_path, kind):
    import pyarrow.parquet

    tags = {"feature": {"names": ["O", "B-LOC"], "_type": "ClassLabel"}, "_type": kind}
    schema = {"huggingface": json.dumps({"info": {"features": {"ner_tags": tags}}})}
    table = pyarrow.table({"tokens": [["in", "Rome"]], "ner_tags": [[0, 1]]}, metadata=schema)
    pyarrow.parquet.write_table(table, path := tmp_path / "train-00000-of-00001")
    assert spans(path) == [ROME]
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(FileError, match="cut short"):
        read(path)


@pytest.mark.parametrize("counted", [0, 1])
def test_brat_offsets_may_count_a_byte_order_mark_or_not(saved, counted):
    saved("\ufeffAnn Lee ran.", "a.txt")
    assert spans(saved(f"T1\tPER {counted} {7 + counted}\tAnn Lee\n", "a.ann")) == [ANN]


def test_a_brat_folder_is_answered_text_by_text(saved, tmp_path):
    for name, text in (("a", "Ann ran"), ("b", "Bob")):
        saved(text, f"{name}.txt")
        saved("", f"{name}.ann")
    document = read_document(tmp_path, Spec(task="chunk"))
    written = document.render([Output(labels=["O", "O"]), Output(labels=["B-PER"])])
    assert list(map(json.loads, written.splitlines())) == [
        {"text": "Ann ran", "spans": []},
        {"text": "Bob", "spans": [{"start": 0, "end": 3, "label": "PER"}]},
    ]
