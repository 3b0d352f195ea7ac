"""The out-of-domain system: French to English, built and tuned on Europarl (comtrans).

Run this to build it afresh. The other translation scripts build it if it is missing.
"""

import html
import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from simulators.support.benchmarking import RESULTS
from streaming_bls.corpora import read_examples
from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.learners.loglinear.learner import LogLinearLearner
from streaming_bls.learners.reference import train_reference
from streaming_bls.settings.grammar import GrammarSettings
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.spec import Spec
from streaming_bls.storage.model_file import read_model, write_model
from streaming_bls.translation.aligned import AlignedPair, read_aligned
from streaming_bls.translation.building import build_system
from streaming_bls.translation.resources import read_resources

FOLDER = RESULTS / "translation"
MODEL = FOLDER / "europarl.model"
HELD_OUT = 1_200  # From the end of comtrans: half to tune on, half to test on.
NEWS_DEV, NEWS_TEST = 300, 500  # From the end of ntrex.

# As in comtrans: a French apostrophe stays with the word before it, an English one stands alone.
_ENGLISH = re.compile(r"\w+(?:(?:-|(?<=\d)[.,](?=\d))\w+)*|\S")
_FRENCH = re.compile(rf"[^\W\d]+'|{_ENGLISH.pattern}")
_PLAIN_QUOTES = str.maketrans("‘’“”«»", '\'\'""""')


class Domain(NamedTuple):
    stream: list[Example]
    dev: list[Example]
    test: list[Example]


def read_domain(name: str) -> Domain:
    if name == "captions":
        return Domain(*(_read(f"multi30k/{split}") for split in ("train", "val", "test")))
    news, dev = _read("ntrex"), -NEWS_DEV - NEWS_TEST
    return Domain(news[:dev], news[dev:-NEWS_TEST], news[-NEWS_TEST:])


def europarl_system() -> LogLinearLearner:
    if not MODEL.exists():
        main()
    learner = read_model(MODEL).learner
    assert isinstance(learner, LogLinearLearner)
    return learner


def main() -> None:
    pairs = read_aligned("comtrans", lowercase=True)
    held_out = _examples(pairs[-HELD_OUT:])
    started = time.process_time()
    built = build_system(pairs[:-HELD_OUT], GrammarSettings(), FOLDER)
    print(f"{built.rules:,} rules, {built.ngrams:,} n-grams: {time.process_time() - started:.0f} s")

    started = time.process_time()
    resources = read_resources(built.grammar, built.language_model)
    learner = train_reference(Spec(task="translate"), held_out[: HELD_OUT // 2], (), resources)
    print(f"Reading and tuning: {time.process_time() - started:.0f} s")
    write_model(MODEL, learner)

    started, test = time.process_time(), held_out[HELD_OUT // 2 :]
    score = score_policy(learner, test).score
    milliseconds = 1000 * (time.process_time() - started) / len(test)
    print(f"Europarl test: BLEU {score:.1f}, {milliseconds:.1f} ms a sentence")


def _examples(pairs: Sequence[AlignedPair]) -> list[Example]:
    return [Example(Input(pair.source), references=[" ".join(pair.target)]) for pair in pairs]


def _read(name: str) -> list[Example]:
    return [
        Example(
            Input(_tokens(" ".join(example.input.tokens), _FRENCH)),
            references=[" ".join(_tokens(each, _ENGLISH)) for each in example.references or ()],
        )
        for example in read_examples(name, Spec(task="translate"))
    ]


def _tokens(text: str, token: re.Pattern[str]) -> list[str]:
    return token.findall(html.unescape(text).lower().translate(_PLAIN_QUOTES))


if __name__ == "__main__":
    main()
