import io
import json

import pytest
from msgspec.structs import replace

from streaming_bls.cli import main
from streaming_bls.cluster.session import ray_session
from streaming_bls.cluster.simulation import drive, simulate_on_ray, simulation_loop
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.simulation import EngineSettings, ScenarioSettings, SimulationSettings
from streaming_bls.simulation.scenario import prepare_scenario
from streaming_bls.simulation.sentence_scores import score_policy
from tests.support.kafka import kafka  # noqa: F401

FILES = ScenarioSettings(
    task="tag", reference=("generated/news",), stream=("generated/chat",), stream_sentences=1000
)


def prepared():
    return prepare_scenario(FILES, LearningSettings(bits=16), SimulationSettings())


@pytest.fixture(scope="module", autouse=True)
def session():
    with ray_session():
        yield


def test_through_kafka_and_two_servers_it_learns_as_the_local_engine_does(kafka):  # noqa: F811
    scenario, played = prepared(), io.BytesIO()
    settings = SimulationSettings(in_flight=32)
    engine = EngineSettings(engine="ray", replicas=2)
    live = simulate_on_ray(
        scenario, settings, engine, LogSettings(kafka=kafka.address), played=played
    )
    # How stale the live policy is, up to the limit, depends on the machine.
    late, prompt = (prepared().simulate(SimulationSettings(in_flight=n)) for n in (32, 1))

    assert live.details["learned"] == 1000
    assert live.reference_score == late.reference_score < live.score
    assert late.score - 1.5 < live.score < prompt.score + 0.5
    assert live.details["mean_staleness"] < 32
    assert score_policy(live.learner, scenario.stream).score > live.score
    responses = [json.loads(line) for line in played.getvalue().splitlines()]
    assert [each["tokens"] for each in responses] == [each.input.tokens for each in scenario.stream]


@pytest.fixture(scope="class")
def url():
    with simulation_loop(prepared().learner, EngineSettings(), LogSettings()) as loop:
        yield loop.url


class TestARunningLoop:
    def test_late_and_missing_feedback_at_a_fixed_rate(self, url, capfd):
        line = f"simulate --url {url} --stream generated/chat --stream-sentences 100 --passes 2"
        flags = "--simulators 1 --rate 200 --delay 0.3 --drop 0.5 --in-flight 60 --json"
        assert main([*line.split(), *flags.split()]) == 0
        report = json.loads(capfd.readouterr().out)
        assert report["sentences"] == 200
        assert 70 < report["learned"] == report["feedback"]["received"] < 130
        assert report["wall_seconds"] >= 200 / 200 + 0.3

    def test_shadow_mode(self, url):
        scenario = prepared()
        scenario.shadow = scenario.learner
        engine = replace(EngineSettings(url=url), simulators=1)
        report = drive(scenario, SimulationSettings(), engine)
        assert report.score == score_policy(scenario.shadow, scenario.stream).score
        assert report.own.score > report.score + 1

    @pytest.mark.parametrize("flags", ["--task chunk", "--learner bls", "--feedback pairs"])
    def test_what_does_not_fit_the_loop_is_refused(self, url, capfd, flags):
        assert main(f"simulate --url {url} --stream generated/chat {flags}".split()) == 2
        assert flags.split()[1] in (error := capfd.readouterr().err) or flags.split()[0] in error


def test_the_demo_shows_the_loss_fall(capfd):
    assert main(["demo", "--sentences", "1000"]) == 0
    rows = [line.split() for line in capfd.readouterr().err.splitlines() if "#" in line]
    assert float(rows[-1][3]) < float(rows[0][3]) / 2
