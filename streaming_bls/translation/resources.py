"""A grammar, a language model and dense weights, as the constants of a model."""

from pathlib import Path

import numpy as np

from streaming_bls.corpora.datasets import locate
from streaming_bls.errors import FileError, SettingsError
from streaming_bls.files import read_lines
from streaming_bls.translation.arpa import read_arpa
from streaming_bls.translation.arrays import Doubles
from streaming_bls.translation.decoder import Decoder
from streaming_bls.translation.grammar import Grammar, compile_grammar
from streaming_bls.translation.grammar_file import read_rules
from streaming_bls.translation.language_model import NGrams
from streaming_bls.translation.rules import dense_names
from streaming_bls.translation.text import read_number
from streaming_bls.weights.state import State, Tensors

WEIGHTS = "translation.weights"
_GRAMMAR, _NGRAMS = "grammar.", "language_model."
# Where tuning starts. A word counts -0.43, so its penalty is a reward that offsets the language
# model's taste for short output. A grammar's own features are taken to be costs.
_STARTING_WEIGHTS = {
    "LanguageModel": 2.0,
    "WordPenalty": -5.0,
    "RulePenalty": 0.0,
    "Glue": 0.0,
    "PassThrough": -2.0,
}
_COST_WEIGHT = -0.75


def read_resources(
    grammar: str | Path,
    language_model: str | Path | None = None,
    weights: str | Path | None = None,
) -> Tensors:
    """The `resources` of `train_reference`, from a Hiero grammar, an ARPA file and weights."""
    compiled = compile_grammar(read_rules(locate(grammar)))
    return as_resources(
        compiled,
        None if language_model is None else read_arpa(locate(language_model)),
        None if weights is None else _read_weights(locate(weights), dense_names(compiled)),
    )


def as_resources(grammar: Grammar, ngrams: NGrams | None, weights: Doubles | None) -> Tensors:
    if weights is None:
        weights = np.array(
            [_STARTING_WEIGHTS.get(name, _COST_WEIGHT) for name in dense_names(grammar)]
        )
    constants = {_GRAMMAR + name: array for name, array in grammar._asdict().items()}
    if ngrams is not None:
        constants |= {_NGRAMS + name: array for name, array in ngrams._asdict().items()}
    return State(constants | {WEIGHTS: weights}).export()


def decoder_from(constants: Tensors, beam: int) -> Decoder:
    """Raises KeyError or ValueError if the constants are damaged."""
    if not constants:
        raise SettingsError(
            "the task translate needs --grammar; `streaming-bls grammar` builds one from "
            "word-aligned text"
        )
    grammar = Grammar(*(constants[_GRAMMAR + name] for name in Grammar._fields))
    ngrams = None
    if any(name.startswith(_NGRAMS) for name in constants):
        ngrams = NGrams(*(constants[_NGRAMS + name] for name in NGrams._fields))
    return Decoder(grammar, ngrams, constants[WEIGHTS], beam)


def _read_weights(path: Path, names: list[str]) -> Doubles:
    """A name and a weight on each line. A feature that is not listed weighs 0."""
    weights: dict[str, float] = {}
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            name, weight = _read_weight(line, names)
        except ValueError as error:
            raise FileError(path, str(error), number) from error
        if name in weights:
            raise FileError(path, f"{name} has a weight already", number)
        weights[name] = weight
    if not weights:
        raise FileError(path, "there are no weights in this file")
    return np.array([weights.get(name, 0.0) for name in names])


def _read_weight(line: str, names: list[str]) -> tuple[str, float]:
    fields = line.replace("=", " ").split()
    if len(fields) != 2:
        raise ValueError("expected a feature's name and its weight, such as `LanguageModel 1.0`")
    if fields[0] not in names:
        raise ValueError(f"there is no feature {fields[0]}; there are {', '.join(names[:30])}")
    return fields[0], read_number(fields[1])
