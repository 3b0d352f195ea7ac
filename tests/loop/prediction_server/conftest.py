import pytest

from tests.support.serving import LocalLoop, reference_file


@pytest.fixture(scope="session")
def tagger(tmp_path_factory):
    return reference_file(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def loop(tagger, tmp_path_factory):
    with LocalLoop(tagger, tmp_path_factory.mktemp("state")) as running:
        yield running
