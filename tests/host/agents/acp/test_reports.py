"""What an agent reports beside its reply."""

from tests.host.agents.acp.driver import entries, run, script
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Limits, Usage

KEY = "a-key-for-the-agent"


def report(id, text=None, **fields):
    content = {} if text is None else {"content": [{"type": "content", "content": {"type": "text", "text": text}}]}
    return ["update", {"sessionUpdate": "tool_call_update", "toolCallId": id, **content, **fields}]


def printed(id, text):
    return report(id, _meta={"terminal_output_delta": {"data": text}})


def cost(amount, currency="USD"):
    total = {"amount": amount, "currency": currency}
    return ["update", {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": total}]


def parts(chat):
    return [(part.kind, part.call_id, part.text) for part in chat.snapshot().parts]


def results(chat):
    return [text for role, text in entries(chat) if role == "tool_result"]


def test_thoughts_and_progress_stream_apart_from_the_reply(acp, open_host, sidecar):
    chat = open_host(acp.agent(sidecar=sidecar)).session("chat")
    acp.hold("mid")
    message = chat.submit(
        script(
            *(["tool", id, {"status": "in_progress"}] for id in "ab"),
            *(report("a", "1"), report("a", "1 2"), printed("b", "x"), printed("b", "y")),
            *(["say", "Hmm", "agent_thought_chunk"], ["wait", "mid"]),
            *(report("a", status="completed"), report("b", status="completed"), ["say", "Done"]),
        )
    )
    expected = {("progress", "a", "1 2"), ("progress", "b", "xy"), ("reasoning", None, "Hmm")}
    eventually(lambda: set(parts(chat)) == expected)
    acp.open("mid")
    assert chat.wait(message.id, PATIENCE).reply == "Done"
    assert (results(chat), chat.transcript()[-1].reasoning) == (["1 2", "xy"], "Hmm")


def test_more_thought_or_progress_than_fits_does_not_fail_the_turn(acp, open_host):
    chat = open_host(acp.agent(), limits=Limits(entry_bytes=50_000)).session("chat")
    much = "x" * 60_000
    steps = [["say", much, "agent_thought_chunk"], ["tool", "a", {"status": "in_progress"}], printed("a", much)]
    assert run(chat, script(*steps, report("a", status="completed"), ["say", "Done"])).reply == "Done"


def test_the_description_of_a_call_is_not_its_result(chat):
    described = report("a", "Makes a file", title="touch a", rawInput={"command": "touch a"})
    announced = ["tool", "b", {"status": "in_progress", "content": described[1]["content"]}]
    silent = report("a", status="completed", rawOutput="(no output)")
    run(chat, script(["tool", "a", {}], described, silent, announced, report("b", status="completed")))
    assert results(chat) == ["(no output)", ""]


def test_tokens_are_counted_once_however_the_agent_adds_them_up(chat):
    counts = {"inputTokens": 100, "outputTokens": 10, "cachedReadTokens": 60, "thoughtTokens": 4}
    for total, expected in [(110, Usage(100, 10, 60)), (170, Usage(160, 10, 60)), (174, Usage(160, 14, 60))]:
        result = run(chat, script(["say", "Hi"], ["end", "end_turn", counts | {"totalTokens": total}]))
        assert (result.turn.usage, chat.transcript()[-1].usage) == (expected, expected)
    odd = {"inputTokens": -1, "outputTokens": "many", "totalTokens": 1e999}
    assert run(chat, script(cost(-1), ["say", "Hi"], ["end", "end_turn", odd])).turn.usage == Usage()


def test_a_turn_costs_what_it_adds_to_the_sessions_total(acp, open_host):
    def costs(*totals):
        with open_host(acp.agent()) as host:
            return [run(host.session("chat"), script(total, ["say", "Hi"])).turn.usage.cost for total in totals]

    assert costs(cost(1), cost(3), cost(9, "credits")) == [1, 2, None]
    assert costs(cost(7)) == [4]
    assert costs(cost(0.5)) == [0.5]  # this process counts from zero


def test_a_key_that_the_agent_prints_is_neither_shown_nor_stored(acp, open_host):
    secrets = [KEY, "hunter2-hunter2", "sk-in-a-plain-name", "nested-in-json"]
    env = {
        "SERVICE_API_KEY": KEY,
        "HTTPS_PROXY": "http://me:hunter2-hunter2@proxy.invalid",
        "ANYTHING": "sk-in-a-plain-name",
        "CONFIG": '{"provider": {"apiKey": "nested-in-json"}}',
        "MODEL": "claude-sonnet-4-5-20250929",
        "GIT_AUTHOR_NAME": "claude-sonnet",
    }
    stderr, everything = [], " ".join(secrets)
    chat = open_host(acp.agent(env=env, on_stderr=stderr.append)).session("chat")
    chat.configure(permission="auto")
    halves = [KEY[:5], f"{KEY[5:]} "]
    run(
        chat,
        script(
            *(["say", half, "agent_thought_chunk"] for half in halves),
            *(["ask", "env", {"title": KEY, "rawInput": {"command": KEY}}], ["finish", "env", everything]),
            *(["say", half] for half in halves),
            *(["say", env["MODEL"]], ["print", everything], ["fail", everything]),
        ),
    )
    shown = repr([[entry for entry in chat.transcript() if entry.role != "user"], chat.snapshot().last_turn, stderr])
    assert [secret for secret in secrets if secret in shown] == []
    assert (chat.transcript()[-1].text, len(stderr)) == (f"[redacted] {env['MODEL']}", 1)
