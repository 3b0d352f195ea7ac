"""Whatever the tokeniser thinks, a span of a base, a rule, a file or feedback keeps its offsets."""

import json
import random
from pathlib import Path

import pytest
from msgspec.structs import replace

from streaming_bls import Model
from streaming_bls.errors import EventError
from streaming_bls.learners.reference import train_reference
from tests.compatibility.test_goldens import GOLDENS

CASES = {
    path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("cases/*.json")
}
PIECES = (
    *("Oct.", "14,", "2032", "Ft.", "Worth", "Yahoo!", "Japan", "25mg", "Tel:(555)", "don't"),
    *("https://example.org联系李小云。", "민수는", "ada@example.org", "the", "It", "left.", "Why?"),
    *("😀", "👩‍🔬", "Salt\xadby", "ﬁrst", "Ada’s", "Zoe\u0308", "“so”", "U.S.", "3.5%", "a\u200bb"),
)
GAPS = (" ", " ", " ", " ", "", "\n", "\n\n", "\r\n", "\t", "\xa0", "  ")
TYPES = ["A", "B"]


def drawn_text(draw):
    return "".join(piece + draw.choice(GAPS) for piece in draw.sample(PIECES, draw.randint(3, 20)))


def drawn_spans(draw, text, most=4):
    edges = sorted(draw.choices(range(len(text) + 1), k=2 * draw.randint(1, most)))
    pairs = zip(edges[::2], edges[1::2], strict=True)
    return [(start, end, draw.choice(TYPES)) for start, end in pairs if start < end]


def as_edits(spans):
    return [{"start": start, "end": end, "label": label} for start, end, label in spans]


def found(answer):
    return [(span.start, span.end, span.label) for span in answer.spans]


def assert_agrees(answer, text):
    assert answer.tokens == [text[start:end] for start, end in answer.offsets]
    assert all(
        one[1] <= other[0] for one, other in zip(answer.offsets, answer.offsets[1:], strict=False)
    )
    for span in answer.spans:
        assert answer.offsets[span.token_start][0] == span.start
        assert answer.offsets[span.token_end - 1][1] == span.end
        assert any(a <= span.token_start and span.token_end <= b for a, b in answer.sentences)


def run_case(case):
    if "train" in case:
        model = Model.train(case["train"] * 5, task="chunk")
    else:
        model = Model.train(task="chunk", base=case["base"], labels=case.get("labels", ()))
    model.add_rules(case.get("rules"))
    return spans_in(model, case)


def spans_in(model, case):
    answer, text = model.predict(case["request"]), case["request"]["text"]
    return [[text[start:end], label] for start, end, label in found(answer)]


@pytest.mark.parametrize("name", sorted(it for it in CASES if "/" not in CASES[it].get("base", "")))
def test_a_case_gives_its_spans(name):
    if CASES[name].get("refused"):
        with pytest.raises(EventError, match="past the end"):
            run_case(CASES[name])
    else:
        assert run_case(CASES[name]) == CASES[name]["spans"]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_the_spans_of_a_base_come_back_at_any_offsets(version):
    spec = Model.train(task="chunk", labels=TYPES, base="request")._learner.spec
    model, draw = (
        Model(train_reference(replace(spec, tokeniser_version=version), [], TYPES)),
        random.Random(version),
    )
    for _ in range(400):
        spans = drawn_spans(draw, text := drawn_text(draw))
        answer = model.predict(text, base={"spans": as_edits(draw.sample(spans, len(spans)))})
        assert found(answer) == spans, text
        if version > 1:
            assert_agrees(answer, text)

        def units(at, text=text):
            return len(text[:at].encode("utf-16-le")) // 2

        moved = [(units(start), units(end), label) for start, end, label in spans]
        in_utf16 = model.predict(text, base={"spans": as_edits(moved)}, offset_unit="utf16")
        assert (found(in_utf16), in_utf16.tokens) == (moved, answer.tokens)


def test_a_stored_model_does_not_cut_its_base_either():
    model = Model.load(GOLDENS / "470bab1" / "chunk-request.model")
    text, label = "It is due on Oct. 14 for 25mg", model.labels[1][2:]
    columns = [["NOUN"] * 9] * model._learner.spec.columns or None
    answer = model.predict(text, columns=columns, base={"spans": as_edits([(13, 27, label)])})
    assert answer.tokens[-2:] == ["25", "mg"]
    assert answer.sentences == [(0, 10)]


def test_what_a_base_gets_wrong_is_left_out_and_named():
    model, draw = Model.train(task="chunk", labels=TYPES, base="request"), random.Random(0)
    for _ in range(200):
        text = drawn_text(draw)
        spans = [span for _ in range(3) for span in drawn_spans(draw, text)]
        spans = [*spans, *spans[:1], (0, len(text), "UNKNOWN")]
        given = [edit | {"confidence": draw.random()} for edit in as_edits(spans)]
        kept = []
        for it in sorted(given, key=lambda it: (it["start"] - it["end"], -it["confidence"])):
            is_free = all(it["end"] <= start or end <= it["start"] for start, end, _ in kept)
            kept += [(it["start"], it["end"], it["label"])] * (is_free and it["label"] in TYPES)
        answer = model.predict(text, base={"spans": given})
        left_out = [(it.start, it.end, it.label) for it in answer.left_out]
        assert found(answer) == sorted(kept)
        assert sorted(left_out + kept) == sorted(spans)
        assert answer.left_out[0].reason == "unknown_label"


@pytest.mark.parametrize("field", ["base", "shown", "add", "remove"])
def test_a_span_that_ends_past_the_text_is_refused(field):
    model = Model.train(task="chunk", labels=TYPES, base="request")
    spans = as_edits([(4, 8, "A")])
    with pytest.raises(EventError, match="past the end"):
        if field in ("base", "shown"):
            model.predict("Ask Ada", **{field: {"spans": spans}})
        else:
            model.learn(model.predict("Ask Ada"), {field: spans})


def trained(draw, **settings):
    texts = [drawn_text(draw) for _ in range(30)]
    examples = [
        {"text": text, "spans": as_edits([(at, at + 5, "A")] * (at >= 0))}
        for text in texts
        for at in [text.find("Japan")]
    ]
    return Model.train(examples, task="chunk", labels=TYPES, offset_unit="codepoint", **settings)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("more", [{}, {"complete": False}, {"complete": True}], ids=str)
def test_a_corrected_span_comes_back_on_the_same_text(seed, more, tmp_path):
    draw = random.Random(seed)
    model = trained(draw) if seed else Model.train(task="chunk", labels=TYPES)
    for number in range(100):
        text = f"{number} {drawn_text(draw)}"
        spans = [
            (start, end, label)
            for start, end, label in drawn_spans(draw, text, most=2)
            if text[start].isalnum() and text[end - 1].isalnum() and end - start < 40
        ]
        shown = model.predict(text)
        if spans and not {*spans} & {*found(shown)}:
            model.learn(shown, add=as_edits(spans), **more)
            answer = model.predict(text)
            assert {*spans} <= {*found(answer)}, (text, spans, found(shown))
            assert_agrees(answer, text)
    model.save(tmp_path / "model")
    assert found(Model.load(tmp_path / "model").predict(text)) == found(model.predict(text))


def test_a_cut_that_users_make_twice_is_made_in_other_texts():
    model = Model.train(task="chunk", labels=["DOSE"])
    for text in ("Take 25mg at night", "Give 10mg daily"):
        assert "50mg" in model.predict("Only 50mg now").tokens
        model.learn(model.predict(text), add=as_edits([(5, 7, "DOSE")]))
    assert found(model.predict("Only 50mg now")) == [(5, 7, "DOSE")]


def test_positions_beside_an_added_span_count_the_tokens_that_were_shown():
    one, other = (Model.train(task="chunk", labels=TYPES) for _ in range(2))
    text, cut = "Take 25mg in Oslo", as_edits([(5, 7, "A")])
    one.learn(one.predict(text), add=cut, corrections={3: "B-B"}, right=[2])
    other.learn(other.predict(text), add=[*cut, {"token_start": 3, "token_end": 4, "label": "B"}])
    assert found(one.predict(text)) == found(other.predict(text)) == [(5, 7, "A"), (13, 17, "B")]


def test_training_teaches_spans_over_full_stops_and_line_breaks():
    draw, names = random.Random(0), ["Olga", "Ivan", "Mara", "Tomas", "Lena", "Petrov", "Novak"]

    def example(first, last):
        text = f"Hi\nSend it to {first}\n{last} by Oct. {draw.randint(1, 28)} please. Thanks."
        name, date = text.index(first), text.index("Oct.")
        spans = [(name, text.index(" by"), "A"), (date, text.index(" please"), "B")]
        return {"text": text, "spans": as_edits(spans)}, spans

    model = Model.train([example(*draw.sample(names, 2))[0] for _ in range(30)], task="chunk")
    unseen, spans = example("Nadia", "Kovacs")
    answer = model.predict(unseen["text"])
    assert found(answer) == spans
    assert len(answer.sentences) == 3


def test_evaluate_scores_offsets_and_gives_a_model_no_cut_for_free():
    model = Model.train(task="chunk", labels=["DOSE"])
    model.add_rules({"25mg": "DOSE", "5 ml": "DOSE"})
    examples = [
        {
            "text": "Take 25mg or 5 ml",
            "spans": as_edits([(5, 7, "DOSE"), (7, 9, "DOSE"), (13, 17, "DOSE")]),
        }
    ]
    report = model.evaluate(examples, offset_unit="codepoint")
    assert (report.extras["precision"], round(report.extras["recall"])) == (50, 33)
    assert [(it.text, it.expected) for it in report.errors] == [
        ("25", "DOSE"),
        ("25 mg", None),
        ("mg", "DOSE"),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_model_reads_through_typography(seed):
    draw = random.Random(seed)
    model = trained(draw)
    for _ in range(50):
        text = " ".join(
            draw.choices(["O'Neil", "fire-fly", "Japan", "isn't", "left.", "office"], k=9)
        )
        fancy = text.replace("'", draw.choice("’ʼ´")).replace("-", draw.choice("‐‑–"))
        fancy = "".join(
            it + draw.choice(["", "", "", *"\xad\u200b\u200d\u2060\ufeff"])
            for it in fancy.replace("fi", "ﬁ")
        )
        answer, expected = model.predict(fancy), model.predict(text)
        assert (answer.labels, answer.confidence) == (expected.labels, expected.confidence)
        assert (
            model.predict(answer.tokens, sentences=answer.sentences).confidence == answer.confidence
        )
        assert_agrees(answer, fancy)
