import gzip
from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Struct

from streaming_bls.errors import FileError, SettingsError
from streaming_bls.settings.fields import Probability
from streaming_bls.settings.sources import INPUT_FILE, build, resolve, settings_of


class Sample(Struct, kw_only=True):
    name: str = "default"
    port: int = 8000
    kafka_port: int = 9092
    in_flight: int | None = None
    noise: Probability = 0.0
    order: Literal[1, 2] = 1
    verbose: bool = False
    types: tuple[str, ...] = ()
    stream: tuple[Annotated[str, INPUT_FILE], ...] = ()
    out: Path | None = None


@pytest.fixture
def read(tmp_path):
    def read(content=b"", flags=None, variables=None):
        path = tmp_path / "settings.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return build(Sample, resolve(settings_of(Sample), flags or {}, variables or {}, [path]))

    return read


def test_flags_override_variables_which_override_the_file(read):
    found = read(
        'name = "file"\nport = 1\nin_flight = 1',
        flags={"name": "flag"},
        variables={"STREAMING_BLS_NAME": "variable", "STREAMING_BLS_PORT": "2"},
    )
    assert found == Sample(name="flag", port=2, in_flight=1)


def test_text_is_converted_to_each_declared_type(read):
    flags = {"noise": ".5", "in_flight": "1_000", "order": "2", "types": ("NP, VP", "PP")}
    variables = {"STREAMING_BLS_VERBOSE": "Yes", "STREAMING_BLS_OUT": "~/a"}
    assert read(flags=flags, variables=variables) == Sample(
        noise=0.5,
        in_flight=1000,
        order=2,
        types=("NP", "VP", "PP"),
        verbose=True,
        out=Path.home() / "a",
    )


def test_the_variables_of_a_kubernetes_service_are_harmless(read):
    injected = {
        "STREAMING_BLS_PORT": "tcp://10.0.0.7:8000",
        "STREAMING_BLS_PORT_8000_TCP": "tcp://10.0.0.7:8000",
        "STREAMING_BLS_KAFKA_PORT": "tcp://10.0.0.8:9092",
        "STREAMING_BLS_SERVICE_HOST": "10.0.0.7",
        "STREAMING_BLS_NAME": "",
    }
    assert read("port = 1", variables=injected) == Sample(port=1)


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({"flags": {"noise": "2"}}, "--noise is not valid: expected float <= 1"),
        ({"flags": {"noise": "nan"}}, "--noise is not valid"),
        ({"flags": {"order": "3"}}, "--order must be one of 1, 2"),
        ({"variables": {"STREAMING_BLS_PORT": "eighty"}}, "STREAMING_BLS_PORT is not valid"),
    ],
)
def test_a_bad_value_names_its_source(read, sources, message):
    with pytest.raises(SettingsError, match=message):
        read(**sources)


CLEAN = '# Réglages\nname = "café\u00a0noir"\nin_flight = 3\ntypes = ["NP"]\n'
SAVED = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "UTF-16 with no BOM": CLEAN.encode("utf-16-le"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "end-of-file mark": CLEAN + "\x1a",
    "tabs and trailing blanks": CLEAN.replace(" = ", "\t=\t").replace("\n", "  \n"),
    "no-break spaces": CLEAN.replace(" = ", "\u00a0=\u00a0"),
    "keys as flags": CLEAN.replace("in_flight", "--in-flight"),
    "keys in capitals": CLEAN.replace("in_flight", "IN_FLIGHT"),
    "a quoted number": CLEAN.replace("3", '"3"'),
    "one item for a list": CLEAN.replace('["NP"]', '"NP"'),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, form):
    assert read(SAVED[form]) == Sample(name="café\u00a0noir", in_flight=3, types=("NP",))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("in_fligt = 3", "unknown setting `in_fligt`; did you mean `in_flight`?"),
        ("[serve]", "in no [table]"),
        ("noise = 7", "`noise` is not valid"),
        ("noise = true", "`noise` is not valid"),
        ("out = 7", "`out` is not valid"),
        ("port = 2", "set twice"),
        ("PORT = 2", "set twice"),
        ("name = “a”", "straight quotes"),
        ("name = plain", 'needs "quotes"'),
        ("verbose = True", "lower case"),
        ("noise = 0,5", "decimal point"),
        ("name: a", "`key = value`"),
        (r'out = "C:\Users\me"', "single quotes"),
        (r'out = "C:\temp\new"', "single quotes"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_line(read, line, cause):
    with pytest.raises(FileError) as caught:
        read(f"port = 1\n\n{line}\n")
    assert caught.value.line == 3
    assert cause in caught.value.cause


def test_an_input_file_is_looked_for_beside_the_settings_file(read, tmp_path):
    (tmp_path / "mine.txt").touch()
    found = read('stream = ["mine.txt", "ewt/train", "a.fr,a.en"]')
    assert found.stream == (str(tmp_path / "mine.txt"), "ewt/train", "a.fr,a.en")


PIECES = [*Sample.__struct_fields__, *"=\"'[]{},.\n\\~ 1", "inf", "1979-05-27", r"\u0000", "true"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.binary(max_size=40) | st.lists(st.sampled_from(PIECES)).map("".join).map(str.encode))
def test_any_bytes_give_settings_or_a_file_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "fuzzed.toml"
    path.write_bytes(content)
    try:
        assert resolve(settings_of(Sample), {}, {}, [path]).keys() <= {*Sample.__struct_fields__}
    except FileError as error:
        assert error.path == path
