"""What the routes take and give. The example's tests drive the queue's routes and resumption."""

import base64
import socket
from urllib.parse import quote

import pytest

from tests.host.web.test_access import say
from tests.support.waiting import PATIENCE, eventually
from tests.support.web import SECRET, Site, Stream, by_header
from turnkeeper import AsyncHost, InvalidArgument
from turnkeeper.testing import ScriptedAgent
from turnkeeper.web import WebLimits, create_app


def data_uri(media_type, content):
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def status_of_headers_alone(site, path, length):
    """The answer to a request whose body is never sent, and its connection."""
    connection = socket.create_connection(("127.0.0.1", site.port), PATIENCE)
    head = f"POST /chat{path} HTTP/1.1\r\nHost: x\r\nX-User: ann\r\nContent-Length: {length}\r\nExpect: 100-continue"
    connection.sendall(head.encode() + b"\r\n\r\n")
    return int(connection.recv(4096).split()[1]), connection


def test_the_past_can_be_changed_and_read(site, api, id):
    turn = say(api, "A", "A")["turn"]
    assert api.post(f"/turns/{turn['id']}/regenerate").json()["retry_of"] == turn["id"]
    assert api.get("/messages/A/wait").json()["reply"] == "echo 2: A"
    say(api, "B", "B")
    assert api.post("/fork", json={"new_id": f"{id}-fork", "before": "B"}).json()["user"] == "ann"
    assert api.post("/entries/B/rewind").status_code == 204
    assert [each["text"] for each in api.get("/transcript").json()] == ["A", "echo 2: A"]
    assert len(api.get("/transcript?superseded=true&limit=4").json()) == 4
    assert api.get("/messages/B/trace").json()["executed_at"]
    assert len(api.get("/export").json()["messages"]) == 2
    api.post("/messages", json={"text": "later", "id": "L", "delay": 3600})
    assert api.get("/messages/L/wait?timeout=0").status_code == 204


def test_the_list_is_newest_first_and_pages(site):
    eve = site.client("eve")
    for id in ("e1", "e2", "e3"):
        eve.patch(f"/sessions/{id}", json={"title": id})
    assert [each["id"] for each in eve.get("/sessions?limit=2").json()] == ["e3", "e2"]
    assert [each["id"] for each in eve.get("/sessions?after=e2").json()] == ["e1"]


@pytest.mark.parametrize("name", ["a/trace", "100%2F", "é ?#"])
def test_an_id_may_hold_any_character(site, name):
    api = site.client("ann", f"/sessions/{quote(name, safe='')}")
    api.post("/messages", json={"text": "hi", "id": name})
    message = api.get(f"/messages/{quote(name, safe='')}").json()
    assert (message["session_id"], message["id"]) == (name, name)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "/messages", b'{"text": 7}', 422, "$.text"),
        ("POST", "/messages", b'{"txt": "hi"}', 422, "txt"),
        ("POST", "/messages", b"\xff", 422, "body"),
        ("POST", "/messages", b'{"text": "a", "metadata": ' + b"[" * 9999 + b"]" * 9999 + b"}", 422, "body"),
        ("GET", "/transcript?limit=many", None, 422, "limit"),
        ("GET", "/nothing", None, 404, "Not Found"),
        ("PUT", "/pause", None, 405, "Not Allowed"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_gets_an_error_that_names_the_cause(api, method, path, body, status, cause):
    response = api.request(method, path, content=body)
    assert response.status_code == status
    assert cause in response.json()["message"]


@pytest.mark.parametrize(
    "uri",
    [" FILE:///notes.txt", "fi\tle:notes.txt", "/srv/notes.txt", "notes.txt", "./a:b", "C:\\notes.txt", "~/notes"],
)
def test_only_an_owner_may_attach_a_file_of_the_server(site, api, id, uri):
    api.post("/pause")
    api.post("/messages", json={"id": "A", "attachments": [{"uri": "https://example.com/a"}]}).raise_for_status()
    draft = {"text": "see", "attachments": [{"uri": uri}]}
    ai_sdk = {"id": "B", "role": "user", "parts": [{"type": "file", "url": uri}]}
    ag_ui = {"id": "B", "role": "user", "content": [{"type": "document", "source": {"type": "url", "value": uri}}]}
    for method, path, body in (
        ("POST", f"/sessions/{id}/messages", draft),
        ("PATCH", f"/sessions/{id}/messages/A", draft),
        ("POST", "/ai-sdk", {"id": id, "messages": [ai_sdk]}),
        ("POST", "/ag-ui", {"threadId": id, "runId": "r", "messages": [ag_ui]}),
    ):
        refused = site.client().request(method, path, json=body)
        assert refused.status_code == 403
        assert "only an owner" in refused.json()["message"]
    assert site.client("ann:owner").post(f"/sessions/{id}/messages", json=draft).status_code == 202


@pytest.mark.parametrize("reveal", [(), ("data", "errors")])
def test_a_browser_gets_no_adapter_data_or_raw_error_unless_allowed(store, reveal):
    with Site(store, reveal=reveal) as site:
        ann, api = site.client(), site.client("ann", "/sessions/s")
        events = Stream(api, "/events")
        for id, text in enumerate(("weather", "fail", "fail")):
            say(api, text, str(id))
        api.post("/messages", json={"text": "later", "id": "L", "delay": 3600})
        seen = []
        for event in events:
            seen.append(event)
            if event["kind"] == "hold":
                break
        paths = ("", "/snapshot", "/transcript", "/export", "/messages/1/trace", "/messages/1/wait", "/messages/L/wait")
        texts = {path: ann.get(f"/sessions/s{path}").text for path in paths}
        texts |= {"list": ann.get("/sessions").text, "events": str(seen)}
        assert {name for name, text in texts.items() if SECRET in text} == (set(texts) if reveal else set())
        assert "Oslo" in str([each["data"] for each in api.get("/transcript").json()])


def test_a_large_attachment_goes_by_a_link_that_can_be_sent_back(site, api):
    content = bytes(range(256)) * 40
    large, small = data_uri("image/png", content), data_uri("text/plain", b"hi")
    events = Stream(api, "/events")
    api.post("/pause")
    api.post("/messages", json={"id": "A", "attachments": [{"uri": small}, {"uri": large, "name": "a\r\n.png"}]})
    first, second = events.until(kind="message")["data"]["draft"]["attachments"]
    assert (first["uri"], second["media_type"]) == (small, "image/png")
    fetched = api.get(f"http://127.0.0.1:{site.port}{second['uri']}")
    assert (fetched.content, fetched.headers["content-type"]) == (content, "image/png")

    api.post("/messages", json={"id": "B"} | api.delete("/messages/A").json()["draft"])
    assert api.get("/messages/B/attachments/1").content == content
    assert api.get("/messages/B/attachments/2").status_code == 404
    assert large not in api.get("/snapshot").text
    assert large in api.get("/export").text


@pytest.mark.parametrize("media_type", ["text/html", "image/svg+xml", "text/javascript", "image/png\r\nX: y", None])
def test_an_upload_cannot_run_as_our_page(api, media_type):
    file = {"uri": data_uri("text/html", b"<script>alert(1)</script>"), "media_type": media_type}
    api.post("/messages", json={"id": "A", "attachments": [file]})
    headers = api.get("/messages/A/attachments/0").headers
    assert (headers["content-type"], headers["x-content-type-options"]) == ("application/octet-stream", "nosniff")
    assert headers["content-disposition"].startswith("attachment")
    assert "sandbox" in headers["content-security-policy"]


def test_bodies_and_uploads_are_refused_before_they_are_read(store):
    with Site(store, limits=WebLimits(body_bytes=100, upload_bytes=1000, uploads_per_user=1)) as site:
        paths = [("/sessions/s/stop", 101), ("/sessions/s/messages", 1001), ("/ai-sdk", 1001), ("/ag-ui", 1000)]
        tried = [status_of_headers_alone(site, *each) for each in (*paths, ("/sessions/s/messages", 101))]
        assert [status for status, _ in tried] == [413, 413, 413, 100, 429]
        ann, upload = site.client(), {"text": "x" * 200}
        assert site.client("bob").post("/sessions/b/messages", json=upload).status_code == 202
        assert ann.post("/sessions/s/stop", content=iter([b" " * 60] * 2)).status_code == 413
        for _, connection in tried:
            connection.close()
        eventually(lambda: ann.post("/sessions/s/messages", json=upload).status_code == 202)


def test_streams_are_limited_for_each_user_and_kept_alive(store):
    with Site(store, limits=WebLimits(streams_per_user=2, heartbeat=0.05)) as site:
        ann = site.client()
        streams = [Stream(ann, "/events"), Stream(ann, "/sessions/s/events")]
        assert all(": keep-alive" in stream.lines for stream in streams)
        run = {"threadId": "s", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "hi"}]}
        assert ann.post("/ag-ui", json=run).json()["code"] == "too_many_streams"
        assert ann.get("/sessions").json() == []
        Stream(site.client("bob"), "/events").until(kind="snapshot")
        streams[0].response.close()
        eventually(lambda: ann.post("/ag-ui", json=run).status_code == 200)


def test_the_server_shuts_down_with_streams_open_and_no_reply_looks_finished(any_site):
    ann = any_site.client()
    run = {"threadId": "s", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "slow"}]}
    ag_ui = Stream(ann, "/ag-ui", run)
    ag_ui.until(type="TEXT_MESSAGE_CONTENT")
    ai_sdk, others = Stream(ann, "/ai-sdk/s/stream"), [Stream(ann, "/events"), Stream(ann, "/sessions/s/events")]
    any_site.shut_down()
    assert [list(each)[-1]["type"] for each in (ag_ui, ai_sdk)] == ["RUN_ERROR", "error"]
    assert "deleted" not in [event["kind"] for stream in others for event in stream]


@pytest.mark.parametrize("size", [50_000, 500_000], ids=["the response can end", "its last write waits"])
def test_a_client_that_has_stopped_reading_does_not_hold_up_a_shutdown(store, size):
    with Site(store) as site, socket.socket() as reader:
        api = site.client("ann", "/sessions/s")
        api.post("/pause")
        api.post("/messages", json={"text": "x" * (size // 2)})  # a snapshot has it twice
        # Left to itself, the kernel may grow these until they hold the whole response.
        site.listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        reader.settimeout(PATIENCE)
        reader.connect(("127.0.0.1", site.port))
        reader.sendall(b"GET /chat/sessions/s/events HTTP/1.1\r\nHost: x\r\nX-User: ann\r\n\r\n")
        eventually(lambda: b"id: " in reader.recv(4096, socket.MSG_PEEK))
        site.shut_down()
        assert len(b"".join(iter(lambda: reader.recv(size), b""))) < size


@pytest.mark.parametrize(
    "options",
    [{"authenticate": None}, {"origins": ["*"]}, {"origins": "https://a.b"}, {"reveal": ["all"]}, {"limits": 1}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InvalidArgument, match=next(iter(options))):
        create_app(AsyncHost(":memory:", ScriptedAgent()), **{"authenticate": by_header} | options)
