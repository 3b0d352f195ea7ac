"""Finding a pretrained model, by preset, hub name or folder, and checking that it can be used."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from streaming_bls.errors import SettingsError

ONNX_FILES = ("onnx/model.onnx", "model.onnx")
TOKENIZER_FILE = "tokenizer.json"
_SMALL_FILES = ["*.json", "vocab.txt", "merges.txt", "*.model"]
_DEFAULT_POSITIONS = _LONGEST_WINDOW = 512
_EARLY_PADDING = 8


class Preset(NamedTuple):
    source: str
    layers: int
    is_table: bool = False


PRESETS = {
    "fast": Preset("Xenova/all-MiniLM-L6-v2", 1, is_table=True),
    "small": Preset("Xenova/all-MiniLM-L6-v2", 3),
    "base": Preset("FacebookAI/roberta-base", 6),
    "multilingual": Preset("distilbert/distilbert-base-multilingual-cased", 5),
}
# Where a model that comes only as a graph has the weights that fine-tuning needs.
WEIGHTS_OF = {"Xenova/all-MiniLM-L6-v2": "sentence-transformers/all-MiniLM-L6-v2"}


class Config(msgspec.Struct):
    """What matters here of a model's `config.json`."""

    model_type: str = ""
    architectures: list[str] | None = None
    num_hidden_layers: int = 0
    n_layers: int = 0  # DistilBERT's word for it.
    max_position_embeddings: int = _DEFAULT_POSITIONS
    vocab_size: int = 0
    pad_token_id: int | None = None
    is_decoder: bool = False
    is_encoder_decoder: bool = False
    auto_map: Any = None
    id2label: dict[int, str] = {}

    @property
    def layers(self) -> int:
        return self.num_hidden_layers or self.n_layers

    @property
    def window(self) -> int:
        """The most pieces to give it. RoBERTa's kind counts positions from after the padding's id,
        which no setting says, and the others lose nothing by leaving as many unused."""
        padding = self.pad_token_id or 1
        reserved = padding + 1 if padding < _EARLY_PADDING else 0
        return min(self.max_position_embeddings - reserved, _LONGEST_WINDOW)

    def is_made_for(self, *heads: str) -> bool:
        return any(name.endswith(heads) for name in self.architectures or ())


class Checkpoint(NamedTuple):
    """A model whose configuration is at hand. `download` brings its weights."""

    source: str
    config: Config
    files: list[str]
    revision: str | None = None  # None for a folder.
    licence: str | None = None

    @property
    def public_name(self) -> str:
        """What a model file calls it: its name on the hub, or a folder's without the path."""
        return self.source if self.revision else Path(self.source).name

    @property
    def onnx_file(self) -> str | None:
        """The graph that spares an export, if the model comes with one and with its tokenizer."""
        found = (name for name in ONNX_FILES if name in self.files)
        return next(found, None) if TOKENIZER_FILE in self.files else None

    @property
    def has_weights(self) -> bool:
        return any(name.endswith(".safetensors") for name in self.files)

    def without_graph(self) -> "Checkpoint":
        return self._replace(files=[name for name in self.files if name not in ONNX_FILES])

    def download(self) -> Path:
        if self.revision is None:
            return Path(self.source).expanduser()
        weights = f"{self.onnx_file}*" if self.onnx_file else "model*.safetensors"
        return _from_hub(self.source, [*_SMALL_FILES, weights], self.revision)


def find_checkpoint(name: str) -> Checkpoint:
    """Read the configuration of a folder or of `NAME[@REVISION]`, and refuse all but an encoder."""
    if (folder := Path(name).expanduser()).is_dir():
        files = [path.relative_to(folder).as_posix() for path in folder.rglob("*")]
        checkpoint = Checkpoint(name, _read_config(name, folder), files)
    else:
        name, _, revision = name.partition("@")
        folder = _from_hub(name, ["config.json", "README.md"], revision or None)
        files = _hub_files(name, folder)
        checkpoint = Checkpoint(
            name, _read_config(name, folder), files, folder.name, _licence(folder / "README.md")
        )
    if not checkpoint.onnx_file and not checkpoint.has_weights:
        raise SettingsError(
            f"{name} has neither safetensors weights, nor model.onnx with {TOKENIZER_FILE}; "
            "pickled weights are never loaded"
        )
    return checkpoint


def _read_config(name: str, folder: Path) -> Config:
    try:
        config = msgspec.json.decode((folder / "config.json").read_bytes(), type=Config)
    except (OSError, msgspec.DecodeError) as error:
        raise SettingsError(f"{name} has no usable config.json: {error}") from error
    if config.auto_map:
        raise SettingsError(f"{name} needs code of its own, and remote code is never run")
    generates = config.is_made_for("ForCausalLM", "LMHeadModel")
    if generates or config.is_decoder or config.is_encoder_decoder or not config.vocab_size:
        raise SettingsError(
            f"{name} is a {config.model_type or 'model of unknown type'}, not a text encoder "
            f"such as BERT; the presets are {', '.join(PRESETS)}"
        )
    return config


def _from_hub(name: str, patterns: list[str], revision: str | None = None) -> Path:
    from huggingface_hub import errors, snapshot_download

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    except errors.GatedRepoError as error:
        raise SettingsError(
            f"{name} is gated: accept its terms on the hub, then run `hf auth login`"
        ) from error
    except errors.RevisionNotFoundError as error:
        raise SettingsError(f"{name} has no branch, tag or commit {revision}") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise SettingsError(
            f"{name} is not a folder, a public model on the hub or a preset ({', '.join(PRESETS)})"
        ) from error
    except OSError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise SettingsError(
            f"cannot fetch {name} from the hub ({cause}); check the name and the network, or give "
            "a folder that holds the model"
        ) from error


def _hub_files(name: str, cached: Path) -> list[str]:
    """The files of a revision or, with no network, those of them that were fetched before."""
    from huggingface_hub import model_info

    try:
        return [file.rfilename for file in model_info(name, revision=cached.name).siblings or ()]
    except Exception:  # The errors of the hub's HTTP library share no base with its own.
        return [path.relative_to(cached).as_posix() for path in cached.rglob("*")]


def _licence(card: Path) -> str | None:
    from huggingface_hub.repocard import metadata_load

    licence = (metadata_load(card) or {}).get("license") if card.exists() else None
    return licence and str(licence)
