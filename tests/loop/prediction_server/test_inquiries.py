"""What became of feedback, why a token got its label, and both clients' calls for those."""

import asyncio

import pytest
from msgspec.structs import replace

from streaming_bls import AsyncClient, EventError, Model, UnavailableError
from streaming_bls.loop.prediction_server.ports import reserve_port
from tests.support.kafka import log_settings  # noqa: F401
from tests.support.serving import LocalLoop, metric, reference_file, wait_for, wait_until_served


def concluded(client, name):
    return wait_for(lambda: (it := client.outcome(name)).outcome not in ("none", "pending") and it)


def test_each_event_has_its_outcome_and_the_rejected_are_listed(tagger, tmp_path, log_settings):  # noqa: F811
    log = replace(log_settings, grace=0.2, batch_interval=0.01)
    with LocalLoop(tagger, tmp_path, log) as loop:
        client, odd = loop.client, "a/b ü?%2F#"
        late = client.predict("Too late")
        assert client.rejected().events == []
        client.predict("He runs", id=odd)
        assert client.outcome(odd).outcome == "none"
        client.feedback(id=odd, wrong=[7])
        invalid = concluded(client, odd)
        assert (invalid.id, invalid.outcome) == (odd, "invalid") and "position 7" in invalid.reason
        client.feedback(id=odd, wrong=[1])
        wait_for(lambda: client.outcome(odd).outcome == "learned")
        client.feedback(id=odd, wrong=[0])
        wait_for(lambda: client.outcome(odd).outcome == "duplicate")
        client.feedback(id="never shown", loss=1)
        assert concluded(client, "never shown").outcome == "unknown"
        assert metric(client, "requests_total", route="/v1/feedback/{id}") >= 5
        loop.stop("ingestor")
        with pytest.raises(UnavailableError, match="ingestor"):
            client.outcome(odd)

    with LocalLoop(tagger, tmp_path, replace(log, window=0.001)) as loop:
        client = loop.client
        again = client.outcome(odd)
        assert (again.outcome, again.earlier_learned) == ("duplicate", True)
        client.feedback(late, loss=1)
        assert concluded(client, late).outcome == "late"

        wait_for(lambda: len(client.rejected().events) == 4)
        first = client.rejected(limit=3)
        second = client.rejected(first.next)
        assert [it.reason for it in first.events] == ["invalid", "duplicate", "unknown"]
        assert first.events[0].event == {"id": odd, "wrong": [7]}
        assert (first.more, second.more, second.events[0].id) == (True, False, late.id)
        assert client.rejected(second.next).events == client.rejected(10**9).events == []
        with pytest.raises(EventError, match="at most 1000"):
            client.rejected(limit=1001)


def test_the_loop_explains_as_the_model_does(loop, tagger):
    assert loop.client.explain("He runs", 1) == Model.load(tagger).explain("He runs", 1)
    with pytest.raises(EventError, match="position 2 is outside"):
        loop.client.explain("He runs", 2)


def test_the_async_client_has_the_calls_and_errors_of_the_other(tagger, tmp_path):
    async def use(url, closed_port):
        async with AsyncClient(url, "key-0123456789abcdef") as client:
            seen = await asyncio.gather(*(client.predict(f"Word {n}") for n in range(20)))
            assert [each.tokens[1] for each in seen] == [*map(str, range(20))]
            assert (await client.feedback(seen[0], wrong=[0])).accepted
            good, bad = await client.predict(["Fine", " "])
            assert good.tokens == ["Fine"] and bad.code == "invalid_request"
            while not (await client.policy(received=1))["received"]:
                pass
            assert (await client.outcome(seen[0])).outcome == "learned"
            assert (await client.outcome("a/b ü?%2F")).id == "a/b ü?%2F"
            assert (await client.explain("Fine", 0)).token == "Fine"
            assert (await client.rejected()).events == (await client.status())["down"] == []
        async with AsyncClient(url) as client:
            with pytest.raises(EventError, match="API key"):
                await client.status()
        async with AsyncClient(f"127.0.0.1:{closed_port}", retries=1) as client:
            with pytest.raises(UnavailableError, match="no loop answers"):
                await client.predict("a")

    with (
        LocalLoop(tagger, tmp_path, api_key="key-0123456789abcdef") as loop,
        reserve_port("127.0.0.1", 0) as closed,
    ):
        asyncio.run(use(loop.url, closed.getsockname()[1]))


@pytest.mark.parametrize(
    ("event", "judged", "wrong"),
    [
        ({"remove": [{"start": 0, "end": 2}]}, {"NP": 2, "VP": 1}, {"NP": 1}),
        ({"remove": [{"start": 2, "end": 3}], "complete": False}, {"VP": 1}, {"VP": 1}),
        ({"add": [{"start": 0, "end": 1, "label": "NP"}]}, {"NP": 2, "VP": 1}, {"NP": 1}),
        ({"add": [{"start": 3, "end": 6, "label": "NP"}], "part": "a"}, {"NP": 1}, {"NP": 1}),
        ({"confirm": [{"start": 3, "end": 5}]}, {"NP": 1}, {}),
        ({"wrong": [5]}, {"NP": 2, "VP": 1}, {}),
    ],
)
def test_span_edits_count_towards_the_precision_of_a_type(tmp_path, event, judged, wrong):
    with LocalLoop(reference_file(tmp_path, "chunk"), tmp_path / "state") as loop:
        seen = loop.client.predict(tokens=["The", "bank", "raised", "the", "price", "."])
        assert seen.labels == ["B-NP", "I-NP", "B-VP", "B-NP", "I-NP", "O"]
        loop.client.feedback(seen, **event)
        wait_until_served(loop.client, 1)
        sums = loop.parameter_server.status().statistics
        assert (sums.spans_judged, sums.spans_wrong) == (judged, wrong)
        assert metric(loop.client, "span_errors_total") == sum(wrong.values())
        if "remove" in event:
            edit = event["remove"][0]
            assert metric(loop.client, "label_errors_total") == edit["end"] - edit["start"]
