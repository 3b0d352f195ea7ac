import pytest

from streaming_bls.errors import SettingsError
from streaming_bls.settings.serving import ServingSettings
from tests.support.serving import LocalLoop, wait_for

TEXT = {"text": "He runs.", "learn": False}
API, ADMIN = {"Authorization": "Bearer api-secret"}, {"X-API-Key": "admin-secret"}


@pytest.fixture(scope="module")
def locked(tagger, tmp_path_factory):
    keys = {"api_key": "api-secret", "admin_key": "admin-secret"}
    state = tmp_path_factory.mktemp("state")
    with LocalLoop(tagger, state, allowed_origins=("https://app.test",), **keys) as running:
        yield running


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Origin": "https://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:10"}, 403),
        ({"Host": "rebound.test:9", "Origin": "http://rebound.test:9"}, 403),
        ({"Host": "127.0.0.1.rebound.test"}, 403),
        ({"Host": "[broken"}, 403),
    ],
)
def test_another_web_site_cannot_drive_a_local_loop(loop, headers, status):
    assert loop.request("POST", "/v1/predict", json=TEXT, headers=headers).status == status


def test_with_no_admin_key_nothing_changes_the_model(loop):
    response = loop.request("POST", "/v1/admin/pause", headers={"Authorization": "Bearer "})
    assert response.status == 403
    assert "--admin-key" in response.json()["error"]["message"]


def test_each_route_needs_the_key_that_the_document_names(locked):
    for path, methods in locked.request("GET", "/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            if "security" not in operation:
                assert path in ("/healthz", "/readyz") or path.endswith(".json")
                assert locked.request(method, path).status == 200
                continue
            for headers in ({}, {"Authorization": "Bearer wrong"}, {"X-API-Key": "é"}):
                assert locked.request(method, path, headers=headers).status == 401
            refused = locked.request(method, path, headers=API).status == 403
            assert refused == path.startswith("/v1/admin")
    assert locked.request("GET", "/v1/overview").status == 401


def test_the_admin_key_opens_everything(locked):
    assert locked.request("POST", "/v1/predict", json=TEXT, headers=ADMIN).status == 200
    assert locked.request("POST", "/v1/admin/snapshot", headers=ADMIN).status == 200


def test_an_allowed_site_may_read_the_answers(locked):
    origin = {"Origin": "https://app.test"}
    preflight = locked.request("OPTIONS", "/v1/predict", headers=origin)
    assert "authorization" in preflight.headers["access-control-allow-headers"]
    response = locked.request("POST", "/v1/predict", json=TEXT, headers=API | origin)
    assert response.headers["access-control-allow-origin"] == "https://app.test"
    other = locked.request("OPTIONS", "/v1/predict", headers={"Origin": "https://other.test"})
    assert other.status == 403
    assert "access-control-allow-origin" not in other.headers


def test_no_key_is_shown_or_stored(locked):
    for path in ("/v1/status", "/v1/overview", "/metrics", "/v1/admin/export"):
        assert b"-secret" not in locked.client.call("GET", path)
    files = [path for path in locked.state.rglob("*") if path.is_file()]
    assert files
    assert not any(b"-secret" in path.read_bytes() for path in files)
    assert "secret" not in repr(ServingSettings(api_key="secret"))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"host": "0.0.0.0"}, "--allow-anonymous"),
        ({"host": "::", "admin_key": "a"}, "--allow-anonymous"),
        ({"api_key": "same", "admin_key": "same"}, "differ"),
        ({"api_key": ""}, "printable"),
        ({"api_key": "a\n"}, "printable"),
    ],
)
def test_unsafe_settings_are_refused(settings, words):
    with pytest.raises(SettingsError, match=words):
        ServingSettings(**settings)


def test_only_the_admin_key_shows_what_others_sent(locked):
    answer = locked.client.predict("He runs.")
    event = {"id": answer.id, "corrections": {"0": "secret-label"}, "meta": "secret-note"}
    locked.request("POST", "/v1/feedback", json=event, headers=API)
    assert wait_for(lambda: locked.client.rejected().events)[-1].event == event
    page = locked.request("GET", "/v1/rejected", headers=API)
    assert page.json()["events"][-1]["reason"] == "invalid"
    assert b"secret" not in page.data
