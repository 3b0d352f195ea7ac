import sqlite3
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager

from streaming_bls.corpora.generated import generate
from tests.support.serving import LocalLoop, metric, teach, wait_for, wait_until_served


@contextmanager
def stalled(loop, topic):
    """Hold the topic's write lock, as a disk that hangs would."""
    with closing(sqlite3.connect(loop.state / "log" / f"{topic}.db", timeout=60)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        yield


def test_without_the_log_predictions_go_on_unlogged_and_feedback_gets_503(tagger, tmp_path):
    with LocalLoop(tagger, tmp_path, log_timeout=0.5) as loop:
        with stalled(loop, "decisions"), stalled(loop, "feedback"):
            answers = [loop.client.predict("He runs") for _ in range(50)]
            assert all(answer.labels and not answer.logged for answer in answers)
            assert metric(loop.client, "log_up") == 0
            response = loop.request("POST", "/v1/feedback", json={"id": "a", "loss": 0})
            assert (response.status, response.headers["retry-after"]) == (503, "1")
            assert response.json()["error"]["code"] == "log_unavailable"
            assert loop.request("GET", "/readyz").status == 200
        wait_for(lambda: metric(loop.client, "log_up") == 1)
        wait_for(lambda: loop.client.predict("He runs").logged)


def test_without_the_learner_predictions_go_on_and_status_keeps_its_counts(tagger, tmp_path):
    stream = generate("chat", "tag", 20)
    with LocalLoop(tagger, tmp_path) as loop:
        teach(loop.client, stream)
        before = wait_until_served(loop.client, 20)
        loop.stop("parameter_server")
        teach(loop.client, stream)
        status = loop.client.status()
        assert (status["down"], status["feedback"]) == (["parameter_server"], before["feedback"])
        assert metric(loop.client, "actor_up", actor="parameter_server") == 0


def test_a_full_queue_gets_429_and_then_empties(tagger, tmp_path):
    with LocalLoop(tagger, tmp_path, max_batch=10, max_queue=20) as loop:
        with ThreadPoolExecutor(3) as pool, stalled(loop, "decisions"):
            calls = [
                pool.submit(loop.request, "POST", "/v1/predict", json=[{"text": "a"}] * 10)
                for _ in range(3)
            ]
            first = next(as_completed(calls)).result()
            assert (first.status, first.headers["retry-after"]) == (429, "1")
            assert metric(loop.client, "queued_items") == 20
        assert sorted(call.result().status for call in calls) == [200, 200, 429]
        assert metric(loop.client, "queued_items") == 0
