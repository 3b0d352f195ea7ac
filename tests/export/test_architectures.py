"""Tiny networks with random weights: each gives what transformers gives, or is refused."""

import io
import shutil

import numpy as np
import onnx
import pytest

from streaming_bls.corpora.generated import generate
from streaming_bls.encoders import building, quantising
from streaming_bls.encoders.checkpoints import find_checkpoint
from streaming_bls.encoders.export import onnx_files
from streaming_bls.errors import SettingsError

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
TEXT = [each.input.tokens for each in generate("news", "tag", 40)]
WORDS = [word.lower() for sentence in TEXT for word in sentence]
PIECES = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(WORDS))]
PIECES += [f"spare{number}" for number in range(1100 - len(PIECES))]
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "pad_token_id": 1}
SIZES |= {"intermediate_size": 128, "max_position_embeddings": 64, "initializer_range": 0.2}
LOCAL = {"local_attention": 16, "cls_token_id": 2, "sep_token_id": 3}
LOCAL |= {"bos_token_id": 2, "eos_token_id": 3}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("streaming_bls.encoders.export.user_cache", lambda: tmp_path / "cache")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "network"


def network(folder, kind="bert", change=None, **settings):
    torch.manual_seed(0)
    settings = SIZES | {"vocab_size": len(PIECES), "num_labels": 5} | settings
    config = transformers.AutoConfig.for_model(kind, **settings)
    model = transformers.AutoModelForTokenClassification.from_config(config).eval()
    if change:
        with torch.no_grad():
            change(model)
    model.save_pretrained(folder)
    vocabulary = {piece: number for number, piece in enumerate(PIECES)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return model


def build(folder):
    return building.build_encoder(find_checkpoint(str(folder)), 1, TEXT, classifies=True)


def assert_same_logits(encoder, model):
    for words in (WORDS[:5], WORDS[:200]):
        wanted = [
            model(torch.from_numpy(window.ids)).logits[0].detach().numpy()[window.firsts]
            for window in encoder.splitter.windows(words)
        ]
        found, wanted = encoder.run(tuple(words))[:, -5:], np.concatenate(wanted)
        assert np.linalg.norm(found - wanted) < 0.1 * np.linalg.norm(wanted)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("modernbert", LOCAL), ("roberta", {}), ("electra", {"embedding_size": 16})],
)
def test_short_and_long_sentences_get_the_original_s_logits(folder, kind, settings):
    model = network(folder, kind, **settings)
    assert_same_logits(build(folder), model)


def test_an_export_that_differs_on_long_inputs_is_refused_and_not_kept(folder, monkeypatch):
    def traced_short(model, inputs, *arguments, export=torch.onnx.export, **options):
        export(model, (inputs[0][:, :4],), *arguments, **options)

    network(folder, "modernbert", **LOCAL)
    monkeypatch.setattr(torch.onnx, "export", traced_short)
    for _ in range(2):
        with pytest.raises(SettingsError, match=r"export of .* is \d+% off on 31 pieces"):
            build(folder)


def test_a_row_of_zeros_is_quantised_and_a_bad_quantisation_is_refused(folder, monkeypatch):
    def silence(model):
        model.bert.encoder.layer[0].intermediate.dense.bias.fill_(-1e3)

    model = network(
        folder, change=silence, hidden_act="relu", hidden_size=128, initializer_range=0.05
    )
    assert_same_logits(build(folder), model)
    monkeypatch.setattr(quantising, "_LARGEST_EMBEDDING", 0.6)
    with pytest.raises(SettingsError, match=r"in 8 bits is \d+% off"):
        build(folder)


def test_a_graph_that_fits_only_in_8_bits_is_taken(folder, monkeypatch):
    model = network(folder)
    size = 4 * model.num_parameters()
    monkeypatch.setattr(building, "_LARGEST_GRAPH_BYTES", 0.8 * size)
    assert_same_logits(build(folder), model)
    monkeypatch.setattr(building, "_LARGEST_GRAPH_BYTES", 0.3 * size)
    with pytest.raises(SettingsError, match="over 2 GB"):
        build(folder)


def test_its_own_graph_gives_way_to_an_export_if_it_cannot_be_cut(folder):
    model = network(folder)
    graph = onnx.load(onnx_files(find_checkpoint(str(folder)))[0])
    onnx.save(onnx.compose.add_prefix(graph, "other_"), folder / "model.onnx")
    assert_same_logits(build(folder), model)
    (folder / "model.safetensors").unlink()
    with pytest.raises(SettingsError, match="ONNX graph"):
        build(folder)


def test_a_tokenizer_may_be_only_a_sentencepiece_file_but_not_absent(folder, tmp_path):
    sentencepiece = pytest.importorskip("sentencepiece")
    model = network(tmp_path / "whole", "xlm-roberta", vocab_size=102)
    shutil.copytree(tmp_path / "whole", folder, ignore=shutil.ignore_patterns("tok*", "vocab*"))
    with pytest.raises(SettingsError, match="tokenizer's files missing"):
        build(folder)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(WORDS), model_writer=(file := io.BytesIO()), vocab_size=100
    )
    (folder / "sentencepiece.bpe.model").write_bytes(file.getvalue())
    encoder = build(folder)
    assert_same_logits(encoder, model)
    theirs = sentencepiece.SentencePieceProcessor(model_proto=file.getvalue()).encode(WORDS[0])
    ours = next(encoder.splitter.windows(WORDS[:1])).ids[0, 1:-1]
    assert ours.tolist() == [piece + 1 for piece in theirs]  # XLM-R puts its padding first.
