"""The JavaScript module: its types, its fold, and the clients that it plugs into."""

import itertools
import re
from datetime import UTC, datetime, timedelta
from typing import get_args

import pytest

from tests.support.puppet import ROOT
from tests.support.served import Served
from tests.support.waiting import eventually
from turnkeeper import Draft, Question, Snapshot, Usage
from turnkeeper.models.snapshot import EventKind

pytestmark = pytest.mark.integration

TSC = "node_modules/typescript/bin/tsc --noEmit --allowJs --checkJs --skipLibCheck --target esnext --module nodenext"


@pytest.fixture
def documented(node):
    """Saves the docs' adapter for assistant-ui beside the module."""
    (code,) = re.findall(r"```js\n(// queue-adapter\.js\n.*?)```", (ROOT / "docs/browser.md").read_text(), re.S)
    (node.folder / "queue-adapter.js").write_text(code)


def test_the_types_hold_and_fit_both_libraries(node, documented):
    (node.folder / "transport.ts").write_text(
        'import type { ChatTransport, UIMessage } from "ai";\n'
        'import { Turnkeeper } from "./turnkeeper.js";\n'
        'export const transport: ChatTransport<UIMessage> = new Turnkeeper("/agent").chatTransport();\n'
    )
    node.run(*TSC.split(), "--strict", "turnkeeper.js", "queue-adapter.js", "transport.ts")
    node.run(*TSC.split(), "--noUnusedLocals", "page/main.js")


def test_the_ai_sdk_assistant_ui_and_each_call(node, documented, tmp_path):
    with Served(tmp_path, agent="tests.integrations.browser.waiting_agent:agent") as served:
        assert node.script("clients.js", {"url": served.url}) == {
            "afterStoppingWhatWaits": ["running", False],
            "afterStop": "aborted",
            "afterResumingTwice": ["running", False],
            "afterStoppingWhatWasResumed": "aborted",
            "lanes": ["D", "XB"],
            "refusal": [404, "not_found"],
            "dots": "invalid_argument",
            "calls": [{"n": 1}, "T", 0, "A", "object", "compact"],
            "sessions": ["a/b é", "copy", "resume", "stop"],
        }


def a_full_life(chat, puppet, catch_up):
    chat.configure(title="Everything", metadata={"a": [1]})
    first, turn = puppet.held(chat)
    turn.set("steerable", False)

    later = (datetime.now(UTC) + timedelta(days=1)).replace(microsecond=0)
    scheduled = [chat.submit(f"at {n}", at=later + timedelta(microseconds=n)) for n in (2, 0, 500_000, 1, 1)]
    chat.edit(scheduled[1].id, "edited for later")
    b, c, d = (chat.submit(Draft(text, metadata={"n": 1}), id=id) for text, id in zip("BCD", "931", strict=True))
    chat.move(d.id, "up")
    chat.edit(c.id, "C, edited")
    chat.cancel(b.id)
    chat.send_now(c.id)
    chat.send_now(scheduled[0].id)

    turn.emit("Hm", kind="reasoning")
    turn.emit("m 😀", kind="reasoning")
    turn.emit("One ")
    for call_id in ("x", "y", None):
        turn.emit("{", kind="tool_input", call_id=call_id)
        turn.emit("…", kind="progress", call_id=call_id)
    turn.record("assistant", "One", usage=Usage(5, 2, 1))
    turn.record("tool_call", "edit", data={"path": "a"}, call_id="x", usage=Usage(1, 1, cost=0.1))
    approval = turn.begin("approve", "edit", {"path": "a"}, effect="edit", call_id="x")
    answers = turn.begin("ask", [Question("Which?", ("a", "b"))])
    eventually(lambda: len(chat.snapshot().requests) == 2)
    for request in chat.snapshot().requests:
        chat.answer(request.id, True if request.kind == "tool" else ["a"])
    approval.result(), answers.result()
    turn.record("tool_result", "ok", call_id="x", usage=Usage(cost=0.2))
    turn.set("steerable", True)
    eventually(turn.take)
    turn.emit("Cut ")
    chat.stop(queue="hold")
    turn.finish("short")
    eventually(lambda: chat.snapshot().turn is None)

    puppet.autoplay()
    chat.resume()
    last = chat.wait(d.id).turn
    catch_up()
    chat.regenerate(last.id)
    chat.wait(d.id)
    catch_up()
    chat.wait(chat.submit("D again", replacing=d.id).id)
    catch_up()
    chat.rewind(first.id)
    for number in range(55):  # past the 100 entries of a snapshot
        chat.wait(chat.submit(str(number)).id)
    catch_up()
    chat.delete()
    chat.wait(chat.submit("anew").id)
    catch_up()


def test_the_fold_agrees_with_python_after_every_event(node, chat, puppet):
    recorded = []
    with chat.events(heartbeat=0.05) as events:

        def catch_up():
            recorded.append(next(events))
            while recorded[-1].kind != "heartbeat":
                recorded.append(next(events))

        catch_up()
        a_full_life(chat, puppet, catch_up)

    expected = [each.to_dict() for each in itertools.accumulate(recorded, Snapshot.apply, initial=Snapshot())]
    assert set(get_args(EventKind)) - {event.kind for event in recorded} == {"fault", "child", "session", "deleted"}
    assert max(len(each["entries"]) for each in expected) == 100
    folded = node.script("fold.js", [event.to_dict() for event in recorded])
    for cause, ours, theirs in zip([None, *recorded], folded, expected, strict=True):
        assert ours == theirs, cause
