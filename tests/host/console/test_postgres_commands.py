import json
import re
import socket
from urllib.parse import urlsplit

import pytest

from tests.host.console.command import turnkeeper
from turnkeeper import Host
from turnkeeper.testing import ScriptedAgent

COMMANDS = [["sessions"], ["show", "chat"], ["trace", "chat", "m0"], ["check"]]


@pytest.fixture
def sqlite(tmp_path):
    path = tmp_path / "agent.db"
    with Host(path, ScriptedAgent()) as host:
        chat = host.session("chat")
        for number in range(30):
            chat.wait(chat.submit("hello", id=f"m{number}").id)
    return path


def test_a_copied_store_reads_the_same_through_its_url(sqlite, postgres_url, tmp_path):
    copied = turnkeeper("copy", sqlite, postgres_url)
    done, total = re.findall(r"Copying: (\d+) of (\d+) rows", copied.stderr)[-1]
    assert done == total and f"Copied {total} rows" in copied.stdout

    printed = [copied, turnkeeper("backup", postgres_url, tmp_path / "back.db")]
    for command, *rest in COMMANDS:
        printed.append(turnkeeper(command, postgres_url, *rest))
        stores = (sqlite, postgres_url, tmp_path / "back.db")
        here, there, back = (json.loads(turnkeeper(command, each, *rest, "--json").stdout) for each in stores)
        assert here == there == back
    assert [each.exit_code for each in printed] == [0] * len(printed)

    again = turnkeeper("copy", sqlite, postgres_url)
    assert "already holds sessions" in again.stderr
    if password := urlsplit(postgres_url).password:
        assert not any(password in each.output for each in (*printed, again))


def test_a_database_that_no_host_has_used_gets_one_line(postgres_url):
    refused = turnkeeper("sessions", postgres_url)
    assert (refused.exit_code, len(refused.stderr.splitlines())) == (1, 1)


@pytest.mark.parametrize("url", ["me:hunter2@{}/db", "me:hunter2%zz@{}/db", "{}/db?password=hunter2"])
def test_a_server_that_refuses_gets_one_line_without_the_password(sqlite, url):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        url = "postgresql://" + url.format(address)
        for arguments in (["copy", sqlite, url], *([command, url, *rest] for command, *rest in COMMANDS)):
            refused = turnkeeper(*arguments)
            assert (refused.exit_code, len(refused.stderr.splitlines())) == (1, 1)
            assert "ter2" not in refused.output


def test_copy_refuses_a_file_that_a_host_has_open(sqlite, tmp_path):
    with Host(sqlite, ScriptedAgent()):
        assert "another host has" in turnkeeper("copy", sqlite, tmp_path / "other.db").stderr
