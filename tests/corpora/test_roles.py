"""Which column or key is the token, the answer or an input, and when a file is refused instead."""

import json

import pytest
from msgspec.structs import replace

from streaming_bls.corpora import read_document, read_examples
from streaming_bls.errors import FileError
from streaming_bls.events.decision import Output
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.spec import Spec

TAG, CHUNK = Spec(task="tag"), Spec(task="chunk")
SENTENCES = [
    [("Ann", "NNP", "B-NP", "B-PER"), ("Lee", "NNP", "I-NP", "I-PER"), ("ran", "VBD", "B-VP", "O")],
    [("to", "TO", "B-PP", "O"), ("old", "JJ", "B-NP", "O"), ("Rome", "NNP", "I-NP", "B-LOC")],
]
WORDS, TAGS, PHRASES, ENTITIES = ([[row[at] for row in s] for s in SENTENCES] for at in range(4))


def grid(pattern, between="\n", end="\n"):
    return between.join(
        "".join(
            pattern.format(w=w, t=t, p=p, e=e, s=s, n=n, all=3 * s + n, start=5 * n, stop=5 * n + 3)
            + end
            for n, (w, t, p, e) in enumerate(sentence, 1)
        )
        for s, sentence in enumerate(SENTENCES)
    )


def lines(**columns):
    rows = zip(*columns.values(), strict=True)
    return "\n".join(json.dumps(dict(zip(columns, row, strict=True))) for row in rows)


def read(path, spec=CHUNK, **options):
    examples = read_examples(path, spec, ReadingSettings(**options))
    columns = list(map(list, zip(*(each.input.columns for each in examples), strict=True)))
    return [each.input.tokens for each in examples], columns, [each.labels for each in examples]


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        (grid("{w} {t} {p} {e}"), [TAGS, PHRASES]),
        (grid("{e} {w}"), []),
        (grid("{e}\t{w}\t{t}"), [TAGS]),
        (grid("{w}\t{e}\t{t}"), []),
        (grid("{w} {t} _ - {e} _"), [TAGS]),
        (grid("doc{s} {s} {n} {w} {t} {e}"), [TAGS]),
        (grid("{all}\t{w}\t{e}"), []),
        (grid("{start}\t{stop}\t{w}\t{e}"), []),
        (grid("{w}\t{start}-{stop}\t{t}\t{e}"), [TAGS]),
        (grid("{w} {e} {start} {stop}"), []),
        (grid("{w} {e} O"), []),
        (grid("{w} {e} {e}"), []),
        (grid("{s}\t{w}\t{e}", between=""), []),
        (grid("{n}\t{w}\t{e}", between=""), []),
        (grid("de:{w}\t{e}"), []),
        (grid("{w}/{t}/{e}", end=" "), [TAGS]),
        ("#\thttp://a.example\t[2009-10-17]\n" + grid("{n}\t{w}\t{e}\tO"), []),
        (grid("{w} {e}").replace("Lee", " I-PER\nLee"), []),
        ("Ann Lee ran\tB-PER I-PER O\tgo\nto old Rome\tO O B-LOC\tgo\n", []),
        ("Ann Lee ran ||| B-PER I-PER O\nto old Rome ||| O O B-LOC\n", []),
        (grid("{n}\t{w}\t_\t{t}\t_\t_\t0\troot\t_\tSpaceAfter=No|name={e}"), []),
        (lines(words=WORDS, slots=ENTITIES), []),
        (lines(words=WORDS, label=["B", "world news"], tags=ENTITIES), []),
        (lines(text=map(" ".join, WORDS), labels=map(" ".join, ENTITIES)), []),
        (lines(tokens=WORDS, bio=ENTITIES, base=[{"labels": PHRASES[0]}] * 2), []),
        (lines(tokenized_text=WORDS, ner=[[[0, 1, "PER"]], [[2, 2, "LOC"]]]), []),
        (lines(tokens=WORDS, entities=[[["PER", 0, 2]], [["LOC", 2, 3]]]), []),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else len(value),
)
def test_roles_are_told_from_the_content(saved, text, inputs):
    assert read(saved(text)) == (WORDS, inputs, ENTITIES)


@pytest.mark.parametrize(
    ("text", "spec", "options", "labels"),
    [
        (grid("{w} {e} {p}"), CHUNK, {"answer_column": "2"}, ENTITIES),
        (grid("{w} {e} {e}x").replace("Ox", "O"), CHUNK, {"answer_column": "2"}, ENTITIES),
        (grid("{t} {w}").replace("VBD", "NNP"), TAG, {"token_column": "2"}, None),
        (grid("{w} {t} {w}x").replace("VBD", "NNP"), TAG, {"answer_column": "2"}, None),
        (lines(tokens=WORDS, one=ENTITIES, two=PHRASES), CHUNK, {"answer_column": "two"}, PHRASES),
    ],
    ids=range(5),
)
def test_two_readings_are_shown_and_an_option_chooses(saved, text, spec, options, labels):
    ((name, value),) = options.items()
    with pytest.raises(FileError, match=f"`--{name.replace('_', '-')} {value}.* reads ") as refusal:
        read(saved(text), spec)
    assert str(refusal.value).count("` reads ") == 2
    labels = labels or [[tag.replace("VBD", "NNP") for tag in tags] for tags in TAGS]
    assert read(saved(text), spec, **options) == (WORDS, [], labels)


def test_options_name_the_columns_of_any_table(saved):
    path = saved("sentence;Wort;Art;Klasse\n" + grid("{s};{w};{t};{e}", between=""), "a.csv")
    options = {"token_column": "wort", "answer_column": "Klasse", "input_columns": ("3",)}
    assert read(path, **options) == (WORDS, [TAGS], ENTITIES)
    with pytest.raises(FileError, match=r"no column 'Typ'; the columns are .*Klasse"):
        read(path, **options | {"answer_column": "Typ"})
    with pytest.raises(FileError, match="column 2 can be only one"):
        read(path, **options | {"input_columns": ("2",)})


def test_a_model_without_inputs_reads_and_answers_a_file_that_has_them(saved):
    path = saved(grid("{w} {t} {p} {e}"))
    assert read(path, input_columns=("none",)) == (WORDS, [], ENTITIES)
    model = replace(CHUNK, labels=("O", "B-PER", "I-PER"), tokeniser_version=2)
    assert read(path, model) == (WORDS, [], ENTITIES)
    written = read_document(path, model).render([Output(["O"] * 3)] * 2)
    assert written == grid("{w} {t} {p} O")


def test_integer_tags_are_named_in_any_format(saved):
    names = str(saved("O\nB-PER\nI-PER\nB-LOC\n", "names.txt"))
    table = 'tokens,ner_tags\nAnn Lee ran,"[1, 2, 0]"\nto old Rome,[0 0 3]\n'
    assert read(saved(table, "a.csv"), labels=names) == (WORDS, [], ENTITIES)
    with pytest.raises(FileError, match=":2: the tag 4 has no name; --labels has 0 to 3"):
        read(saved("a 0\nb 4\n"), labels=names)
