"""The commands that act on a store, beside its live host and with none."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.host.console.command import HOSTILE, SHOWN, turnkeeper
from tests.support.waiting import eventually
from turnkeeper import Limits, Question
from turnkeeper.testing import ScriptedAgent


def refused(result, code, advice):
    assert (result.exit_code, result.stdout) == (code, ""), result.output
    assert advice in result.stderr and "()" not in result.stderr and "Limits." not in result.stderr


def open_request(session):
    eventually(lambda: session.snapshot().requests)
    return session.snapshot().requests[0].id


def test_submit_prints_the_id_or_waits_for_the_reply(idle, store):
    sent = turnkeeper("submit", store, "chat", "hello")
    assert idle.wait(sent.stdout.strip()).reply == "echo: hello"
    for _ in range(2):
        waited = turnkeeper("submit", store, "chat", "--wait", "--id", "A", input=f"{HOSTILE}\n")
        assert (waited.exit_code, waited.stdout) == (0, f"echo: {SHOWN}\n")
    assert len(idle.transcript()) == 4
    result = json.loads(turnkeeper("submit", store, "chat", HOSTILE, "--wait", "--id", "A", "--json").stdout)
    assert result == idle.wait("A").to_dict()
    refused(turnkeeper("submit", store, "chat", "other", "--id", "A"), 1, "give another --id")


def test_a_failed_turn_is_exit_code_3_and_can_be_retried(idle, agent, store):
    agent.fail("A", ValueError("broken"))
    refused(turnkeeper("submit", store, "chat", "A", "--id", "A", "--wait"), 3, "failed: ValueError: broken")
    assert turnkeeper("retry", store, "chat").exit_code == 0
    assert idle.wait("A").reply == "echo: A"
    refused(turnkeeper("retry", store, "chat"), 1, "nothing to retry")


def test_exit_codes_tell_a_stored_message_from_one_to_send_again(open_host, agent, gate, store):
    open_host(agent, limits=Limits(queue=1)).session("chat").submit("A", id="A")
    gate.reached()
    refused(turnkeeper("submit", store, "chat", "B", "--when-busy", "reject"), 75, "leave out --when-busy")
    refused(turnkeeper("submit", store, "chat", "B", "--id", "B", "--timeout", "0.01s"), 4, "Message B is stored")
    refused(turnkeeper("submit", store, "chat", "C"), 75, "`turnkeeper cancel`")
    refused(turnkeeper("cancel", store, "chat", "A"), 1, "`turnkeeper stop`")
    assert turnkeeper("cancel", store, "chat", "B").stdout == "Cancelled B: B\n"
    refused(turnkeeper("submit", store, "chat", "B", "--id", "B", "--wait"), 3, "cancelled")


def test_a_message_is_scheduled_and_can_be_sent_now(idle, store):
    def due(*options):
        message = json.loads(turnkeeper("submit", store, "chat", "later", "--json", *options).stdout)
        return datetime.fromisoformat(message["due_at"])

    before = datetime.now(UTC)
    assert before < due("--delay", "1h30m", "--id", "A") - timedelta(minutes=90) < datetime.now(UTC)
    soon = (before + timedelta(days=2)).replace(microsecond=0)
    assert due("--at", soon.isoformat()) == due("--at", f"{soon.astimezone():%Y-%m-%d %H:%M:%S}") == soon
    clock = f"{(before - timedelta(minutes=2)).astimezone():%H:%M}"
    tomorrow = due("--at", clock)
    assert tomorrow > before and f"{tomorrow.astimezone():%H:%M}" == clock
    assert turnkeeper("show", store, "chat").stdout.count("scheduled") == 4
    assert "It is scheduled" in turnkeeper("trace", store, "chat", "A").stdout
    assert turnkeeper("send-now", store, "chat", "A").exit_code == 0
    assert idle.wait("A").reply == "echo: later"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("submit chat hi --delay 30", "30d"),
        ("submit chat hi --at 25:00", "09:30"),
        ("submit chat hi --at noon", "09:30"),
        ("submit chat hi --at 09:30 --delay 1h", "not both"),
        ("submit chat hi --delay 1h --when-busy steer", "queue or collect"),
        ("prune", "--idle-for"),
        ("prune --idle-for 30", "30d"),
    ],
)
def test_a_wrong_command_line_says_how_to_write_it(arguments, advice, tmp_path):
    command, *rest = arguments.split()
    refused(turnkeeper(command, tmp_path / "agent.db", *rest), 2, advice)


def test_input_that_is_no_text_is_refused(idle, store):
    refused(turnkeeper("submit", store, "chat", input=b"\xff"), 1, "UTF-8")
    refused(turnkeeper("submit", store, "chat", input=""), 1, "text")


@pytest.mark.parametrize(("command", "status"), [("stop", "stopped"), ("abort", "aborted")])
def test_a_turn_is_ended_and_its_queue_held_until_resume(busy, gate, store, command, status):
    busy.submit("B", id="B")
    assert turnkeeper(command, store, "chat", "--turn", "another").stdout == "That turn is not open.\n"
    turn = busy.snapshot().turn
    assert turn.id in turnkeeper(command, store, "chat", "--queue", "hold").stdout
    gate.open()
    assert busy.wait("A").turn.status == status
    assert busy.snapshot().hold.reason == "stopped"
    assert turnkeeper("resume", store, "chat").stdout == "Resumed.\n"
    assert busy.wait("B").reply == "echo: B"
    assert turnkeeper(command, store, "chat").stdout == "No turn is open.\n"


def test_requests_of_every_kind_are_answered(open_host, store):
    answers = []

    async def agent(turn):
        await turn.take()
        answers.append((await turn.approval("edit", {"old_text": "x\n", "new_text": "y\n"})).reason)
        answers.append(await turn.approve("run"))
        answers.extend(await turn.ask([Question("Some?", ("a, b", "c"), multi_select=True), "Sure?", "Name?"]))

    chat = open_host(agent).session("chat")
    chat.submit("go", id="A")
    id = open_request(chat)
    assert f"-x +y id: {id}" in " ".join(turnkeeper("show", store, "chat").stdout.split())
    refused(turnkeeper("answer", store, "chat", id, "maybe"), 2, "yes or no")
    assert turnkeeper("answer", store, "chat", id, "no", "--reason", "too bold").stdout == "Denied.\n"
    refused(turnkeeper("answer", store, "chat", id, "yes"), 1, "already denied")
    assert turnkeeper("answer", store, "chat", open_request(chat), "yes", "--remember").stdout == "Approved.\n"
    refused(turnkeeper("answer", store, "chat", open_request(chat), "c"), 2, "each question")
    assert turnkeeper("answer", store, "chat", open_request(chat), "c, a, b", "yes", "").stdout == "Answered.\n"
    chat.wait("A")
    assert answers == ["too bold", True, ["c", "a, b"], "yes", None]
    assert chat.snapshot().settings.allowed_tools == ("run",)


@pytest.mark.parametrize(
    "arguments", ["send-now A", "cancel A", "stop", "abort", "pause", "resume", "retry", "answer r no"]
)
def test_a_mistyped_store_or_session_is_refused_and_not_made(open_host, agent, store, tmp_path, arguments):
    command, *rest = arguments.split()
    host = open_host(agent)
    refused(turnkeeper(command, store, "typo", *rest), 1, "no session 'typo'")
    refused(turnkeeper(command, tmp_path / "typo.db", "chat", *rest), 1, "typo.db")
    assert host.sessions() == [] and not list(tmp_path.glob("typo*"))


def test_with_no_host_a_message_waits_and_health_says_so(open_host, store):
    open_host(ScriptedAgent()).close()
    well = turnkeeper("health", store)
    assert (well.exit_code, well.stdout) == (0, "All is well.\n")
    sent = turnkeeper("submit", store, "[b]chat", "hello", "--id", "A")
    assert (sent.exit_code, sent.stdout) == (0, "A\n") and "no host" in sent.stderr
    assert "no host" in turnkeeper("resume", store, "[b]chat").stderr
    unwell = turnkeeper("health", store)
    assert unwell.exit_code == 1 and "[b]chat" in unwell.stdout
    assert json.loads(turnkeeper("health", store, "--json").stdout)["ok"] is False
    assert open_host(ScriptedAgent(), auto_resume=True).session("[b]chat").wait("A").reply == "echo: hello"


def test_prune_names_each_session_and_spares_unfinished_work(open_host, agent, store):
    host = open_host(agent)
    for id, user in (("a", "ann"), ("b", "bob"), ("c", "ann")):
        host.session(id).configure(user=user)
    assert turnkeeper("pause", store, "c").exit_code == 0
    host.session("c").submit("waits")
    assert turnkeeper("prune", store, "--idle-for", "30d").stdout == "Deleted 0 sessions.\n"
    *named, total = turnkeeper("prune", store, "--idle-for", "0", "--dry-run").stdout.splitlines()
    assert (sorted(line.split()[0] for line in named), total) == (["a", "b"], "Would delete 2 sessions.")
    assert turnkeeper("prune", store, "--user", "ann").stdout.endswith("Deleted 1 session.\n")
    assert [each.id for each in host.sessions()] == ["b", "c"]
