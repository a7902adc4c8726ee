"""Browser sessions, which require both a cookie and a secret."""

from uuid import uuid4

import httpx
import pytest

from clusterproof.calibration.request import CalibrationRequest
from clusterproof_store.auth import sessions
from service.http_helpers import KEY

SECRET_HEADER = "X-Session-Secret"
COOKIE = "clusterproof_session"


@pytest.fixture
def browser(service):
    with httpx.Client(base_url=service.url, timeout=70, trust_env=False) as client:
        yield client


@pytest.fixture
def named_key(client):
    return client.create_key(f"browser-{uuid4().hex}")


def sign_in(browser, key, **headers):
    response = browser.post("/web/session", headers={"Authorization": f"Bearer {key}", **headers})
    browser.headers[SECRET_HEADER] = response.json().get("secret", "")
    return response


def test_session_token_differs_from_api_key_and_is_stored_hashed(
    browser, named_key, store, data_dir
):
    cookie = sign_in(browser, named_key.key).headers["set-cookie"]
    token = browser.cookies[COOKIE]
    assert {"HttpOnly", "SameSite=strict", "Max-Age=86400"} <= set(cookie.split("; "))
    assert "Secure" not in cookie
    assert named_key.key not in cookie
    response = browser.get("/web/session")
    assert (response.json()["key_name"], response.headers["cache-control"]) == (
        named_key.name,
        "no-store",
    )
    assert browser.get("/v1/jobs", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    assert browser.get("/v1/keys").status_code == 403

    append_only_log = b"".join(path.read_bytes() for path in data_dir.rglob("*.aof"))
    assert b"clusterproof:session:" in append_only_log
    assert token.encode() not in append_only_log
    assert browser.headers[SECRET_HEADER].encode() not in append_only_log
    ttls = [store.redis.ttl(name) for name in store.redis.keys("clusterproof:session*")]
    assert 0 < min(ttls) <= max(ttls) <= 86400


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://lab.test"}, {"X-Forwarded-Proto": "https"}]
)
def test_cookie_is_secure_behind_tls_proxy(browser, named_key, headers):
    assert "Secure" in sign_in(browser, named_key.key, **headers).headers["set-cookie"].split("; ")


@pytest.mark.parametrize("event", ["revoked", "rotated", "taken over", "signed out"])
def test_session_is_invalidated_by_key_change_or_sign_out(browser, http, named_key, event):
    sign_in(browser, named_key.key)
    cookie_header = {"Cookie": f"{COOKIE}={browser.cookies[COOKIE]}"}
    assert browser.get("/v1/jobs", headers=cookie_header).status_code == 200
    if event == "rotated":
        http.post(f"/v1/keys/{named_key.name}/rotate")
    elif event == "signed out":
        browser.delete("/web/session")
    else:
        http.delete(f"/v1/keys/{named_key.name}")
    if event == "taken over":
        http.post("/v1/keys", json={"name": named_key.name, "take_over": True}).raise_for_status()
    assert browser.get("/v1/jobs", headers=cookie_header).status_code == 401


def test_operator_session_is_invalidated_by_new_operator_key(store):
    session = sessions.create_session(store, "operator", KEY)
    assert sessions.find_session(store, session.token, KEY) == session
    assert sessions.find_session(store, session.token, "another") is None


def test_oldest_session_is_evicted_at_limit(store, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_SESSIONS_PER_KEY", 2)
    store.redis.delete("clusterproof:sessions:operator")
    created = [sessions.create_session(store, "operator", KEY) for _ in range(3)]
    actual = [sessions.find_session(store, session.token, KEY) for session in created]
    assert actual == [None, *created[1:]]


def test_cookie_grants_nothing_without_its_own_secret(browser, http):
    other_secret = sign_in(browser, KEY).json()["secret"]
    sign_in(browser, KEY)
    secret = browser.headers.pop(SECRET_HEADER)
    routes = [
        (method, path)
        for path, operations in http.get("/openapi.json").json()["paths"].items()
        for method in operations
        if path.startswith("/v1")
    ]
    routes += [("GET", "/web/session"), ("DELETE", "/web/session"), ("POST", "/web/session/urls")]
    invalid_secrets = ["", other_secret, browser.cookies[COOKIE], b"\xff"]
    for headers in [{}, *({SECRET_HEADER: value} for value in invalid_secrets)]:
        assert {browser.request(*route, headers=headers).status_code for route in routes} == {401}
    assert browser.get("/v1/keys", headers={SECRET_HEADER: secret}).status_code == 200
    browser.cookies.clear()
    assert browser.get("/v1/keys", headers={SECRET_HEADER: secret}).status_code == 401


def test_signed_url_is_valid_for_one_path_method_and_session(browser, named_key):
    sign_in(browser, named_key.key)
    encoded_path = "/v1/files/5%20%C2%B5M%25%3F"
    urls = browser.post("/web/session/urls", json=["/v1/jobs", encoded_path]).json()
    del browser.headers[SECRET_HEADER]
    url = urls["/v1/jobs"]
    assert browser.get(url).status_code == 200
    assert browser.get(urls[encoded_path]).status_code == 404
    assert browser.get(url.replace("jobs", "files")).status_code == 401
    assert browser.post(url, json={}).status_code == 401
    assert browser.get("/v1/jobs", headers={SECRET_HEADER: url.split("=")[1]}).status_code == 401
    sign_in(browser, named_key.key)
    del browser.headers[SECRET_HEADER]
    assert browser.get(url).status_code == 401
    browser.cookies.clear()
    assert browser.get(url).status_code == 401


def test_session_rejects_cross_site_requests_and_self_renewal(browser, named_key):
    assert sign_in(browser, "wrong").status_code == 401
    sign_in(browser, named_key.key)
    job = CalibrationRequest.build_example().model_dump()
    for site in ("cross-site", "same-site"):
        assert browser.get("/v1/jobs", headers={"Sec-Fetch-Site": site}).status_code == 403
    preflight_headers = {"Origin": "https://lab.test", "Access-Control-Request-Method": "POST"}
    assert (
        "access-control-allow-origin"
        not in browser.options("/v1/jobs", headers=preflight_headers).headers
    )
    assert browser.post("/web/session").status_code == 403
    assert browser.get("/v1/jobs").json()["jobs"] == []
    assert browser.post("/v1/jobs", json=job).status_code == 202


def test_web_routes_require_session_and_enforce_file_ownership(browser, http, named_key):
    file = http.post("/v1/files", files={"file": ("a.csv", b"s,c\n1,x\n")}).json()["id"]
    for path in ("/web/forms", f"/web/files/{file}/columns"):
        assert browser.get(path).status_code == 401
    sign_in(browser, named_key.key)
    assert browser.get(f"/web/files/{file}/columns").status_code == 404
    assert "frame-ancestors 'none'" in browser.get("/").headers["content-security-policy"]
