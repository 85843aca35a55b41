"""`turnkeeper serve`: who gets in, and what outlasts a restart. The page itself is in tests/integrations/browser."""

import re
import signal
import socket
import sys

import pytest

from tests.host.console.command import turnkeeper
from tests.support.served import Served
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("serve")


@pytest.fixture(scope="module")
def served(folder):
    browser = folder / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" >{folder}/opening && mv {folder}/opening {folder}/opened\n')
    browser.chmod(0o700)
    with Served(folder, BROWSER=str(browser)) as served:
        yield served


def test_the_page_and_all_that_it_loads_come_from_the_server(served):
    page = served.http.get("")
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert served.origin.startswith("http://127.0.0.1:")
    found, unread = set(), re.findall(r'(?:src|href)="([^"]+)"', page.text)
    while unread:
        if (path := unread.pop()) not in found:
            found.add(path)
            text = served.http.get(path).raise_for_status().text
            unread += [f"page/{name}" for name in re.findall(r'^import .* from "(.+)";', text, re.M)]
    assert {"page/../turnkeeper.js", "page/./markdown.js", "page/theme.css"} <= found


@pytest.mark.parametrize("path", ["/", "/sessions", "/turnkeeper.js", f"/{'x' * 32}/sessions", "/é/", "//"])
def test_nothing_is_served_without_the_token(served, path):
    response = served.http.get(served.origin + path)
    assert (response.status_code, response.json()["code"]) == (401, "unauthenticated")


@pytest.mark.parametrize(
    "header",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_another_site_is_refused_even_with_the_token(served, header):
    assert served.http.get("", headers=header).status_code == 403
    assert served.http.post("sessions/other/messages", json={"text": "hi"}, headers=header).status_code == 403
    assert served.http.get("sessions/other").json()["created_at"] is None


def test_the_page_itself_is_admitted(served):
    headers = {"Origin": served.origin, "Sec-Fetch-Site": "same-origin"}
    assert served.http.patch("sessions/own", json={"mode": "plan"}, headers=headers).json()["mode"] == "plan"


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for a browser is a shell script")
def test_the_browser_is_given_an_address_that_works_once(served, folder):
    eventually((folder / "opened").exists)
    address = (folder / "opened").read_text().strip()
    assert not address.startswith(served.url.rstrip("/"))
    assert served.origin + served.http.get(address).headers["location"] == served.url
    assert served.http.get(address).status_code == 401


def test_the_address_and_an_open_approval_outlast_a_restart(tmp_path):
    def requests():
        return served.http.get("sessions/chat/snapshot").json()["requests"]

    with Served(tmp_path, "tests.host.web.quick_tour:agent") as served:
        address = served.url
        served.http.post("sessions/chat/messages", json={"text": "tool", "id": "m"})
        (request,) = eventually(requests)
        with served.http.stream("GET", "sessions/chat/events"):
            assert served.stop(signal.SIGINT) == 0
        assert served.start().url == address
        served.http.post(f"sessions/chat/requests/{request['id']}", json={"answer": True}).raise_for_status()
        assert "your answer still reached me" in served.http.get("sessions/chat/messages/m/wait").json()["reply"]
        (record,) = (tmp_path / "state" / "turnkeeper").iterdir()
        assert record.stat().st_mode & 0o777 == 0o600

        served.stop()
        served.start("--new-token")
        assert served.http.get(address).status_code == 401


def test_a_port_that_is_taken_is_one_line(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = turnkeeper("serve", tmp_path / "agent.db", "--no-open", "--port", port)
    assert result.exit_code != 0
    assert f"cannot listen on port {port}: Address already in use" in result.stderr
