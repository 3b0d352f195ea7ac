"""Spans by their characters: cuts inside words, targets of recall, and a hub classifier.

    python -m simulators redaction [--only klue meddocan feedback classifier]

`classifier` needs the extra `export`.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

from simulators.studies.ner_documents import articles
from simulators.support.benchmarking import print_table, save
from simulators.support.truthful_corpora import TUNED, read
from streaming_bls import Model
from streaming_bls.corpora.datasets import locate, locate_folder
from streaming_bls.corpora.formats.brat import files_in
from streaming_bls.files import read_lines
from streaming_bls.scores.spans import spans_of
from streaming_bls.text.detokenising import detokenise

CLASSIFIER, _WINDOW = "dslim/bert-base-NER", 512
Row = dict[str, Any]


def klue_rows() -> Iterator[Row]:
    """The same 4,000 sentences train, and the same 1,000 score."""
    sentences: list[list[list[str]]] = [[]]
    for line in read_lines(locate("klue")):
        if not line:
            sentences.append([])
        elif not line.startswith("## "):
            sentences[-1].append(line.split("\t"))
    characters, texts = [], []
    for tokens, labels in (zip(*rows, strict=True) for rows in sentences if rows):
        characters.append({"tokens": tokens, "labels": labels})
        spans = [{"start": a, "end": b, "label": kind} for kind, a, b in spans_of(labels)]
        texts.append({"text": "".join(tokens), "spans": spans})
    for name, records in (("a character a token", characters), ("text and spans", texts)):
        model = Model.train(records[:4_000], task="chunk")
        yield {"Given as": name, "F1": model.evaluate(records[4_000:]).score}


def meddocan_rows() -> Iterator[Row]:
    folder = locate_folder("meddocan/dev")
    assert folder is not None
    files = files_in(folder)
    for order, own in (
        ("by name", files),
        ("shuffled", random.Random(0).sample(files, len(files))),
    ):
        model = Model.train(own[:200], task="chunk")
        for target in (0.96, 0.98):
            picked = model.evaluate(own[200:], target_recall=target)
            tested = model.evaluate("meddocan/test", threshold=picked.threshold)
            assert tested.covered is not None
            yield {"Split": order, "Target": target, "Threshold": f"{picked.threshold:g}"} | {
                "Covered on test": tested.covered.recall,
                "Token precision on test": tested.covered.precision,
                "F1 with no threshold": model.evaluate("meddocan/test").score,
            }


def feedback_rows() -> Iterator[Row]:
    """The F1 of the best answers on held-out text, after 2,000 sentences under each threshold."""
    for name in ("btc", "snips", "ner-shift"):
        corpus = read(TUNED[name])
        for added in (1, 0.2, 0):
            row: Row = {"Corpus": name, "Share of misses added": f"{added:g}"}
            for threshold in (None, 0.05, 0.9):
                model, chance = Model.train(corpus.training[:500], task="chunk"), random.Random(0)
                row.setdefault("Start", model.evaluate(corpus.held_out).score)
                for record in corpus.stream[:2_000]:
                    shown = model.predict(record["tokens"], threshold=threshold)
                    ours, gold = ({*spans_of(it)} for it in (shown.labels or (), record["labels"]))
                    found = [span for span in sorted(gold - ours) if chance.random() < added]
                    edits = {"remove": _edits(sorted(ours - gold)), "add": _edits(found)}
                    model.learn(shown, {at: it for at, it in edits.items() if it} or {"wrong": []})
                row[f"Threshold {threshold or 'none'}"] = model.evaluate(corpus.held_out).score
            yield row


def classifier_rows() -> Iterator[Row]:
    """wikigold's articles as typed, against transformers' pipeline on the same texts."""
    import torch
    from transformers import pipeline

    torch.set_num_threads(1)
    theirs = pipeline("token-classification", CLASSIFIER, aggregation_strategy="first", stride=64)
    model, spans = (
        Model.train(task="chunk", base=CLASSIFIER),
        defaultdict[tuple[bool, str], set[Any]](set),
    )
    for number, article in enumerate(articles()[::3]):
        text, places = detokenise([*chain(*(each.input.tokens for each in article))], set())
        gold = spans_of([*chain(*(each.labels or () for each in article))])
        found: dict[str, list[tuple[Any, ...]]] = {
            "gold": [(places[a][0], places[b - 1][1], kind) for kind, a, b in gold],
            "theirs": [(it["start"], it["end"], it["entity_group"]) for it in theirs(text)],
            "ours": [(it.start, it.end, it.label) for it in model.predict(text).spans or ()],
        }
        fits = len(theirs.tokenizer(text).input_ids) <= _WINDOW
        for whose, own in found.items():
            spans[fits, whose] |= {(number, *span) for span in own}
    for fits, title in ((True, "That fit one window"), (False, "Longer")):
        wanted, of_pipeline, ours = (spans[fits, whose] for whose in ("gold", "theirs", "ours"))
        yield {"Articles": title, "Our spans": len(ours)} | {
            "Of them in transformers' answers, %": 100 * len(ours & of_pipeline) / len(ours),
            "Our F1": 200 * len(ours & wanted) / (len(ours) + len(wanted)),
            "Transformers' F1": 200 * len(of_pipeline & wanted) / (len(of_pipeline) + len(wanted)),
        }


def _edits(spans: list[tuple[str, int, int]]) -> list[Row]:
    return [{"token_start": start, "token_end": end, "label": kind} for kind, start, end in spans]


def main() -> None:
    tables = {"klue": klue_rows, "meddocan": meddocan_rows, "feedback": feedback_rows}
    tables["classifier"] = classifier_rows
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=tables, default=[*tables])
    for part in parser.parse_args().only:
        print_table(part.capitalize(), rows := [*tables[part]()])
        save(f"redaction-{part}", rows)


if __name__ == "__main__":
    main()
