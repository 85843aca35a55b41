"""Each user reaches their own sessions, and no others."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.web import Site, Stream
from turnkeeper import AsyncClient, AsyncSession, Host, Principal
from turnkeeper.testing import ScriptedAgent

BODIES = {
    "submit": {"text": "hi"},
    "edit": {"text": "hi"},
    "move": {"direction": "up"},
    "answer": {"answer": True},
    "configure": {"title": "mine"},
    "fork": {"new_id": "copy"},
    "ai_sdk": {"id": "s", "messages": [{"id": "x", "role": "user", "parts": [{"type": "text", "text": "hi"}]}]},
    "ag_ui": {"threadId": "s", "runId": "r", "messages": [{"id": "x", "role": "user", "content": "hi"}]},
}


def operations(client):
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        url = re.sub(r"{\w+}", "m", path.replace("{session_id}", "s").replace("{number}", "0"))
        for method, operation in methods.items():
            yield operation["operationId"], method, url


def say(client, text, id="m"):
    assert client.post("/messages", json={"text": text, "id": id}).status_code == 202
    return client.get(f"/messages/{id}/wait").json()


def test_every_session_call_but_import_has_a_route(site):
    calls = {name for name in dir(AsyncSession) if name[0] != "_"}
    assert calls - {name for name, _, _ in operations(site.client())} == {"import_transcript"}


@pytest.mark.parametrize("whose", ["ann", "nobody"])
def test_every_route_refuses_nobody_and_hides_the_session_from_another_user(any_site, whose):
    session = any_site.host.session("s")
    say(any_site.client("ann", "/sessions/s"), "private")
    if whose == "nobody":
        any_site.run(session.configure(user=None))
    before = any_site.run(session.export())
    nobody, bob = any_site.client(""), any_site.client("bob:owner")
    for name, method, url in operations(nobody):
        refused = nobody.request(method, url, json=BODIES.get(name))
        assert (refused.status_code, refused.json()["code"]) == (401, "unauthenticated"), name
        if name not in ("sessions", "session_list_events"):
            hidden = bob.request(method, url, json=BODIES.get(name))
            assert (hidden.status_code, hidden.json()["message"]) == (404, "there is no session 's'"), name
    assert bob.get("/sessions?shared=true").json() == []
    assert Stream(bob, "/events").until(kind="snapshot")["data"] == []
    assert any_site.run(session.export()) == before


@pytest.mark.parametrize("through", ["host", "client"])
def test_a_session_that_changes_hands_after_it_was_authorized_is_out_of_reach(store, through):
    async def authorize(principal, info):
        """Says yes, about a session that is then no longer the one it was asked about."""
        await site.host.session("s").configure(user="cat")
        return True

    with Site(store, authorize=authorize, front=AsyncClient(store) if through == "client" else None) as site:
        session, ann, bob = site.host.session("s"), site.client("ann", "/sessions/s"), site.client("bob:owner")
        say(ann, "private")
        ann.post("/messages", json={"text": "slow"})
        site.agent.gates["s"].reached()
        for name, method, url in operations(bob):
            if name not in ("sessions", "session_list_events", "info", "events"):
                site.run(session.configure(user="ann"))
                assert bob.request(method, url, json=BODIES.get(name)).status_code == 404, name
        site.run(session.configure(user="ann"))
        assert [event["kind"] for event in Stream(bob, "/sessions/s/events")] == ["deleted"]
        turn = site.run(session.snapshot()).turn
        assert (turn.status, turn.stopping) == ("running", False)


def test_one_user_wins_a_race_to_create_a_session(any_site):
    clients = {name: any_site.client(name) for name in ("ann", "bob", "cat", "dan")}
    with ThreadPoolExecutor(len(clients)) as pool:
        for id in map(str, range(8)):
            posts = {
                name: pool.submit(each.post, f"/sessions/{id}/messages", json={"text": name})
                for name, each in clients.items()
            }
            statuses = {name: post.result().status_code for name, post in posts.items()}
            stored = any_site.run(any_site.host.session(id).export())
            (winner,) = [message["text"] for message in stored["messages"]]
            assert stored["session"]["user"] == winner
            assert statuses == dict.fromkeys(clients, 404) | {winner: 202}


@pytest.mark.parametrize("creator", [Principal("ann"), Principal("owner", "owner")], ids=["a user", "nobody"])
def test_whoever_watches_an_unused_id_sees_nothing_of_the_session_that_another_makes(any_site, creator):
    watching = Stream(any_site.client("bob"), "/sessions/s/events")
    watching.until(kind="snapshot")
    any_site.run(any_site.host.session("s", creator).submit("private"))
    assert [event["kind"] for event in watching] == ["deleted"]


@pytest.mark.parametrize("change", [AsyncSession.delete, lambda session: session.configure(user="bob")])
def test_streams_end_when_a_session_is_deleted_or_changes_its_user(any_site, change):
    ann = any_site.client("ann")
    events, listing = Stream(ann, "/sessions/s/events"), Stream(ann, "/events")
    events.until(kind="snapshot")
    ann.patch("/sessions/s", json={"title": "Mine"})
    assert events.until(kind="settings")["data"]["user"] == "ann"
    assert listing.until(kind="session")["data"]["title"] == "Mine"
    any_site.run(change(any_site.host.session("s")))
    assert [event["kind"] for event in events] == ["deleted"]
    assert listing.until(kind="deleted")["data"] == {"id": "s"}


@pytest.mark.parametrize("deleter", ["this host", "another host"])
def test_only_its_user_hears_that_a_session_which_was_not_loaded_is_deleted(request, deleter):
    store = request.getfixturevalue("store" if deleter == "this host" else "postgres_url")
    with Host(store, ScriptedAgent()) as earlier:
        for number in range(101):  # the first is then past the list's first page
            earlier.session(str(number), Principal("ann")).pause()
    with Site(store, authorize=lambda principal, info: info.user is None) as site:
        ann, bob = Stream(site.client("ann"), "/events"), Stream(site.client("bob"), "/events?shared=true")
        assert "0" not in [each["id"] for each in ann.until(kind="snapshot")["data"]]
        bob.until(kind="snapshot")
        for id in ("0", "100"):
            if deleter == "this host":
                site.run(site.host.session(id).delete())
            else:
                with Host(store, ScriptedAgent()) as other:
                    other.session(id).delete()
            ann.until(kind="deleted", data={"id": id})
        site.client("bob").post("/sessions/last/pause")
        assert next(iter(bob))["data"]["id"] == "last"


def test_a_user_may_rename_and_delete_their_session_and_change_nothing_else(site, api, id):
    say(api, "hello")
    url = f"/sessions/{id}"
    ann = site.client("ann:controller")
    assert ann.patch(url, json={"title": "Trip"}).json()["title"] == "Trip"
    for change in ({"permission": "auto"}, {"title": "x", "user": "bob"}, {"metadata": {}}):
        assert ann.patch(url, json=change).status_code == 403
    assert site.client("ann:owner").patch(url, json={"mode": "plan"}).json()["mode"] == "plan"
    assert ann.delete(url).status_code == 204
    assert ann.get(url).json()["created_at"] is None
    assert site.client("ann:viewer").patch(url, json={"title": "New"}).status_code == 403


def test_a_user_with_a_reserved_name_has_sessions_too(site, id):
    owner = site.client("owner:owner", f"/sessions/{id}")
    assert say(owner, "hello")["reply"] == "echo 1: hello"


@pytest.mark.parametrize("kind", ["plain", "async"])
def test_authorize_shares_a_session_without_the_rights_of_its_user(store, kind):
    def plain(principal, info):
        return info.title == "shared"

    async def awaited(principal, info):
        await asyncio.sleep(0)
        return plain(principal, info)

    with Site(store, authorize=plain if kind == "plain" else awaited) as site:
        ann, bob = site.client("ann"), site.client("bob")
        for title in ("shared", "private"):
            ann.patch(f"/sessions/{title}", json={"title": title})
        assert bob.get("/sessions/private/snapshot").status_code == 404
        assert bob.post("/sessions/shared/messages", json={"text": "hi"}).status_code == 202
        assert bob.patch("/sessions/shared", json={"title": "x"}).status_code == 403
        assert bob.delete("/sessions/shared").status_code == 403
        assert bob.get("/sessions").json() == []
        assert [each["id"] for each in bob.get("/sessions?shared=true&limit=1").json()] == ["shared"]


def test_only_listed_origins_may_call_from_other_sites(store):
    with Site(store, origins=["https://app.example"]) as site:
        ann = site.client()
        assert ann.post("/sessions/s/pause", headers={"Origin": "https://other.example"}).status_code == 403
        allowed = ann.post("/sessions/s/pause", headers={"Origin": "https://app.example"})
        assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (204, "https://app.example")
        proxied = {"Origin": "https://public.example", "Sec-Fetch-Site": "same-origin"}
        assert ann.post("/sessions/s/resume", headers=proxied).status_code == 204
