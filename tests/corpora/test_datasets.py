import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from streaming_bls.corpora import read_examples
from streaming_bls.corpora.catalogue import DATASETS, digests, files_of, origin_of
from streaming_bls.corpora.datasets import is_present, locate
from streaming_bls.errors import FileError
from streaming_bls.files import read_bytes
from streaming_bls.scores.spans import spans_of
from streaming_bls.spec import Spec

CONTENT = b"Go VB\n"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a stand-in for a known file on a loopback mirror."""
    site = tmp_path / "site"
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("STREAMING_BLS_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("STREAMING_BLS_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def put(path, content=CONTENT):
        monkeypatch.setitem(digests(), path, hashlib.sha256(CONTENT).hexdigest())
        published = site / origin_of(path)
        published.parent.mkdir(parents=True, exist_ok=True)
        if published.suffix == ".zip":
            with zipfile.ZipFile(published, "w") as archive:
                archive.writestr(path.removesuffix(".gz"), content)
        else:
            published.write_bytes(content)
        return published

    yield put
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", ["ritter/pos", "conll2000/test", "comtrans", "crossner/ai/dev"])
def test_an_absent_data_set_is_downloaded_once(publish, name):
    published = publish(DATASETS[name].paths[0])
    assert not is_present(name)
    assert read_bytes(locate(name)) == CONTENT
    published.unlink()
    assert is_present(name)
    assert locate(DATASETS[name].paths[0]) == locate(name)


def test_a_folder_is_downloaded_file_by_file_and_completed_if_cut_short(publish, monkeypatch):
    kept = files_of("meddocan/dev")[:2]
    for path in files_of("meddocan/dev")[2:]:
        monkeypatch.delitem(digests(), path)
    assert publish(kept[0]).match("corpus/dev/brat/*.ann")
    with pytest.raises(FileError, match="cannot download"):
        locate("meddocan/dev")
    assert not is_present("meddocan/dev")
    publish(kept[1])
    assert len(list(locate("meddocan/dev").iterdir())) == 2


def test_every_span_of_a_brat_folder_is_read_or_accounted_for(data_folder, monkeypatch):
    monkeypatch.setenv("STREAMING_BLS_DATA", str(data_folder))
    examples = read_examples("meddocan/dev", Spec(task="chunk"))
    written = sum(
        path.read_text().count("\nT") + 1 for path in data_folder.glob("meddocan/dev/*.ann")
    )
    read = sum(len(spans_of(each.labels)) for each in examples)
    assert len(examples) == 250
    assert 0.99 * written < read <= written


def test_a_wrong_or_failed_download_leaves_nothing(publish, tmp_path):
    publish("ritter/pos_fixed.txt", b"Something else")
    with pytest.raises(FileError, match="wrong SHA-256"):
        locate("ritter/pos")
    with pytest.raises(FileError, match=r"cannot download .*404.* put a copy at"):
        locate("ritter/chunk")
    assert not list(tmp_path.glob("data/ritter/*"))


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("ewt/trian", "did you mean ewt/train"),
        ("wnut17", "wnut17/train or wnut17/dev"),
        (".", "is a folder"),
        ("x" * 5000, "no such file"),
    ],
    ids=range(4),
)
def test_unknown_names(publish, file, message):
    with pytest.raises(FileError, match=message):
        locate(file)


def test_the_catalogue_matches_the_real_files(data_folder):
    paths = {path for data_set in DATASETS.values() for path in data_set.paths}
    assert all(map(files_of, paths))
    assert {file for path in paths for file in files_of(path)} == set(digests())
    for path, digest in digests().items():
        assert hashlib.sha256(read_bytes(data_folder / path)).hexdigest() == digest


@pytest.mark.parametrize(
    ("name", "task", "sentences", "tokens"),
    [
        ("conll2000/test", "chunk", 2012, 47377),
        ("ewt/train", "parse", 12544, 204577),
        ("tweebank/train", "parse", 1639, 24753),
        ("ritter/pos", "tag", 787, 15185),
        ("ritter/chunk", "chunk", 788, 15211),
        ("wnut17/train", "chunk", 3394, 62730),
        ("btc/f", "chunk", 2000, 35425),
        ("btc/h", "chunk", 2000, 29476),
        ("wikigold", "chunk", 1696, 39007),
        ("snips/dev", "chunk", 700, 6384),
        ("bc5cdr/dev", "chunk", 4581, 117453),
        ("crossner/ai/train", "chunk", 100, 3782),
        ("klue", "chunk", 5000, 225550),
        ("pud/de", "parse", 1000, 21332),
        ("pud/zh", "tag", 1000, 21415),
        ("conllu-cases/empty-nodes", "parse", 1, 6),
        ("conllu-cases/maximal-empty-node", "parse", 1, 2),
        ("conllu-cases/tanl", "parse", 3, 12),
        ("conllu-cases/whitespace", "parse", 1, 3),
        ("comtrans", "translate", 33334, 734360),
        ("ntrex", "translate", 1997, 48791),
        ("multi30k/val", "translate", 1014, 14381),
    ],
)
def test_the_real_files_are_read_whole(data_folder, monkeypatch, name, task, sentences, tokens):
    monkeypatch.setenv("STREAMING_BLS_DATA", str(data_folder))
    assert is_present(name)
    examples = read_examples(name, Spec(task=task))
    assert (len(examples), sum(len(e.input.tokens) for e in examples)) == (sentences, tokens)
