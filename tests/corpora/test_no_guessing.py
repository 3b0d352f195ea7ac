"""However a file arranges the same annotation, it is read as that or refused."""

import itertools
import json
import random

import pytest

from streaming_bls import Model
from streaming_bls.corpora import read_corpus
from streaming_bls.corpora.generated import generate
from streaming_bls.errors import FileError
from streaming_bls.scores.spans import spans_of
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.spec import Spec

SENTENCES = generate("news", "chunk", 12)
GOLD = [(each.input.tokens, each.labels) for each in SENTENCES]
TEXT = "Ann Lee saw Rome."
ANN, ROME = ("Ann Lee", "PER"), ("Rome", "LOC")


def read(path, **options):
    return read_corpus(path, Spec(task="chunk", tokeniser_version=2), ReadingSettings(**options))


def sentences(path):
    return [(each.input.tokens, each.labels) for each in read(path).examples]


def spans(path, **options):
    return [
        (" ".join(each.input.tokens[start:end]), kind)
        for each in read(path, **options).examples
        for kind, start, end in spans_of(each.labels)
    ]


def test_columns_in_any_order_never_give_other_tokens(saved):
    rows, refused = [], set()
    for tokens, labels in GOLD:
        for at, (token, label) in enumerate(zip(tokens, labels, strict=True)):
            start = 9 * len(rows)
            values = token, label, start, len(token), ["NN", "VB", "DT"][at % 3]
            rows.append(dict(zip(["token", "label", "start", "size", "tag"], values, strict=True)))
        rows.append({})
    for order in itertools.permutations(rows[0]):
        lines = ["\t".join(str(row[name]) for name in order if row) for row in rows]
        try:
            assert sentences(saved("\n".join(lines))) == GOLD, order
        except FileError as error:
            assert f"--token-column {order.index('token') + 1}" in str(error), order
            refused.add(order)
    assert all(order.index("tag") < order.index("token") for order in refused)


@pytest.mark.parametrize(("within", "between"), [(" ", "\n"), ("\n", "\n\n")])
def test_two_files_have_a_sentence_or_a_token_a_line(saved, within, between):
    words, labels = (between.join(map(within.join, side)) for side in zip(*GOLD, strict=True))
    assert sentences(f"{saved(words, 'words')},{saved(labels, 'labels')}") == GOLD


def test_two_files_of_a_token_a_line_must_break_at_the_same_lines(saved):
    words = saved("New York\nis\n\nbig\nnow", "words")
    assert spans(f"{words},{saved(chr(10).join(['B-X', 'O', '', 'O', 'O']))}") == [
        ("New York", "X")
    ]
    with pytest.raises(FileError, match=":3: this line is blank in one file"):
        read(f"{words},{saved(chr(10).join(['B-X', 'O', 'O', '', 'O']))}")


def test_the_text_is_the_key_that_the_spans_point_into(saved):
    keys = ["source", "content", "data", "sentence", "body", "ner"]
    for text, other in itertools.permutations(keys, 2):
        fields = {other: "Harbourmaster's newsletter", text: TEXT}
        path = saved(json.dumps(fields | {"label": [[0, 7, "PER"], [12, 16, "LOC"]]}), "a.jsonl")
        assert spans(path) == [ANN, ROME], (text, other)
    twins = {"data": "Ann Lee", "content": "Bob Day", "label": [[0, 3, "PER"]]}
    with pytest.raises(FileError, match=r"`--token-column content` reads 'Bob Day'; `--token-c"):
        read(saved(json.dumps(twins), "a.jsonl"))


def test_sentences_may_stand_under_a_key_but_not_under_two(saved):
    items = [{"text": TEXT, "entities": [{"start": 12, "end": 16, "entity": "LOC"}]}, None]
    for wrapped in ({"version": 1, "data": items}, {"nlu": {"examples": items, "synonyms": []}}):
        assert spans(saved(json.dumps(wrapped), "a.json")) == [ROME]
    with pytest.raises(FileError, match="under `train`, `test`"):
        read(saved(json.dumps({"train": items, "test": items}), "a.json"))


def test_a_new_model_is_given_spans_at_any_offsets(saved):
    chance, text = random.Random(0), "민수는 25mg을 샀다. Tel:(555) 北京很大. Dr. Yahoo! went"
    for _ in range(100):
        edges = sorted(chance.sample(range(len(text) + 1), 4))
        marked = [it for it in (edges[:2], edges[2:]) if text[slice(*it)].strip()]
        record = {"text": text, "spans": [[*it, "X"] for it in marked]}
        (example,) = read(saved(json.dumps(record), "a.jsonl"), offset_unit="codepoint").examples
        offsets = example.input.offsets
        found = [text[offsets[a][0] : offsets[b - 1][1]] for _, a, b in spans_of(example.labels)]
        assert found == [text[slice(*it)].strip() for it in marked]
        is_crossed = any(text[a:14].strip() and text[14:b].strip() for a, b in marked)
        assert (14 in {offsets[first][0] for first in example.input.sentences}) != is_crossed


def test_it_learns_the_cuts():
    names = ["민수", "지아", "서준", "하윤"]
    examples = [
        {"text": f"{name}{rest}", "spans": [[0, 2, "PER"]]}
        for name in names
        for rest in ("는 부산에 갔다.", "가 대구를 떠났다.", "에게 말했다.")
    ]
    (span,) = Model.train(examples, task="chunk", bits=12).predict("민수는 떠났다.").spans
    assert (span.start, span.end) == (0, 2)


def test_a_row_without_its_sentence_s_name_cuts_no_span(saved):
    def table(blank):
        rows = [(n, *pair) for n, each in enumerate(GOLD[:3]) for pair in zip(*each, strict=True)]
        lines = (f'{"" if at == blank else n},"{w}",{tag}' for at, (n, w, tag) in enumerate(rows))
        return saved("\n".join(["sentence,word,tag", *lines]), "a.csv")

    first, second = (len(tokens) for tokens, _ in GOLD[:2])
    for blank in range(first + second - 1):
        if blank in (first - 1, first):
            with pytest.raises(FileError, match=f":{blank + 2}: .* could end one or begin"):
                read(table(blank))
        else:
            assert sentences(table(blank)) == GOLD[:3]
    merged = "sentence,word,tag\n,Ann,B-PER\n1,Lee,I-PER\n,ran,O\n2,Rome,B-LOC"
    assert spans(saved(merged, "a.csv")) == [ANN, ROME]


@pytest.mark.parametrize("start", [9, 10])
def test_pubtator_s_offsets_may_count_a_space_at_the_title_s_end(saved, start):
    lines = ["7|t|Ann Lee. ", "7|a|Rome", f"7\t{start}\t{start + 4}\tRome\tLOC\t-"]
    assert spans(saved("\n".join(lines))) == [ROME]


def bracketed(saved, fields, *cells):
    rows = [
        f"{at}\t{word}\t_\tX\t_\t_\t0\troot\t_\t{(cell and 'Entity=' + cell) or '_'}"
        for at, (word, cell) in enumerate(zip(["Bank", "of", "Rome"], cells, strict=True), 1)
    ]
    return saved("\n".join([fields and f"# global.Entity = {fields}", *rows]), "a.conllu")


def test_brackets_are_spans_and_never_types(saved):
    for fields, *cells in [
        ("eid-etype-head-other", "(e1-org-1-new", "", "(e2-place-1)e1)"),
        ("entity-GRP", "(org-1", "", "(place-2)org-1)"),
    ]:
        path = bracketed(saved, fields, *cells)
        assert spans(path, overlaps="longest") == [("Bank of Rome", "org")]
        with pytest.raises(FileError, match="overlaps"):
            read(path)
    for fields, *cells, cause in [
        ("eid-etype", "(e1-org", "", "", "not closed"),
        ("eid-etype", "(e1-org)", "", "e2)", "closes no mention"),
        ("eid-etype-head", "(e1--1)", "", "", "has no type"),
        ("", "(e1-org", "", "e1)", "not a span label"),
    ]:
        with pytest.raises(FileError, match=cause):
            read(bracketed(saved, fields, *cells))


def test_a_cas_has_tag_sets_and_links_that_are_no_labels(saved):
    xmi = f"""<xmi:XMI xmlns:xmi="x" xmlns:cas="c" xmlns:t="t"><cas:NULL xmi:id="0"/>
    <t:Name xmi:id="70" sofa="1" begin="0" end="7" kind="PER" roles="76 79"/>
    <t:Name xmi:id="73" sofa="1" begin="12" end="16" kind="LOC" roles=""/>
    <t:NameRolesLink xmi:id="76" role="to" target="73"/><t:NameRolesLink xmi:id="79" target="73"/>
    <t:TagsetDescription xmi:id="90" sofa="1" begin="0" end="0" layer="a.Name" name="Kinds"/>
    <cas:Sofa xmi:id="1" sofaString="{TEXT}"/></xmi:XMI>"""
    assert spans(saved(xmi, "a.xmi")) == [ANN, ROME]
    with pytest.raises(FileError, match="no annotation"):
        read(saved(xmi.replace("kind=", "order="), "a.xmi"))


def test_label_studio_loses_no_span_and_no_file_to_one_task(saved):
    def project(*results):
        tasks = [{"data": {"text": TEXT}, "annotations": [{"result": it}]} for it in results]
        return saved(json.dumps([*tasks, {"data": {"text": "a"}, "annotations": None}]), "a.json")

    def result(kind, value):
        place = {"start": 12, "end": 16, kind: value}
        return {"id": "r", "type": kind, "from_name": kind, "value": place}

    labels, taxonomy = result("labels", ["LOC"]), result("taxonomy", [["place", "city"]])
    assert spans(project(None, [taxonomy])) == [("Rome", "place/city")]
    assert read(project(None, [taxonomy])).notes.total() == 2
    assert spans(project([labels, taxonomy])) == [ROME]
    with pytest.raises(FileError, match="hypertextlabels"):
        read(project([result("hypertextlabels", ["LOC"])]))
