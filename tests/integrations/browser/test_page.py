"""The page of `turnkeeper serve`, as a person uses it, in Chromium."""

import base64

import pytest

from tests.integrations.browser.using import box, button, expect, row, say, shows_queue, start
from turnkeeper import Question

pytestmark = pytest.mark.integration


def test_send_now_goes_in_click_order_and_move_swaps_only_plain_neighbours(page, puppet):
    turn = start(page, puppet, queued="BCDEF")
    button(row(page, "E"), "Send now").click()
    shows_queue(page, "EBCDF")  # or a row could move from under the next click
    button(row(page, "C"), "Send now").click()
    shows_queue(page, "ECBDF")
    expect(page.locator("#queue .status")).to_have_text(["Waiting to send", "Waiting to send", "", "", ""])
    expect(row(page, "C").get_by_role("button")).to_have_count(1)
    expect(button(row(page, "B"), "Move up")).to_be_disabled()
    expect(button(row(page, "F"), "Move down")).to_be_disabled()

    button(row(page, "D"), "Move up").click()
    shows_queue(page, "ECDBF")
    button(row(page, "D"), "Remove").dblclick()
    shows_queue(page, "ECBF")

    turn.set("steerable", True)
    while len(puppet.seen) < 3:
        turn.steered()  # the host may have given up offering by now, and this has it offer again
        turn.take()
    assert puppet.seen == list("AEC")
    shows_queue(page, "BF")
    puppet.autoplay()
    turn.finish("Done")
    expect(page.locator(".assistant").last).to_have_text("echo: F")
    assert puppet.seen == list("AECBF")


def test_edit_restores_the_draft_only_into_an_empty_composer(page, puppet):
    turn = start(page, puppet)
    picture = page.screenshot()
    page.locator("#files").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": picture})
    expect(page.locator("#attached")).to_have_text("a.png")
    say(page, "B", "C")
    shows_queue(page, "BC")

    box(page).fill("half a thought")
    button(row(page, "B"), "Edit").click()
    expect(page.locator("#notices")).to_contain_text("Send or clear what is in the message box")
    expect(box(page)).to_have_value("half a thought")
    shows_queue(page, "BC")

    box(page).clear()
    button(row(page, "B"), "Edit").click()
    expect(box(page)).to_have_value("B")
    expect(page.locator("#attached")).to_have_text("a.png")
    shows_queue(page, "C")
    say(page, "B2")
    shows_queue(page, ["C", "B2"])

    puppet.autoplay()
    turn.finish("Done")
    expect(page.locator(".assistant").last).to_have_text("echo: B2")
    (attachment,) = puppet.takes[-1][0].draft.attachments
    assert attachment.uri == f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    expect(page.locator(".user img")).to_have_js_property("naturalWidth", page.viewport_size["width"])


def test_an_approval_is_answered_after_a_restart(page, puppet, served):
    say(page, "A")
    turn = puppet.next_turn()
    turn.set("resumable", True)
    turn.take()
    change = {"path": "a.txt", "old_text": "old\n", "new_text": "new\n"}
    turn.record("tool_call", "edit_file", data=change, call_id="1")
    turn.begin("approve", "edit_file", change, effect="edit", call_id="1")
    expect(page.locator(".request .added")).to_have_text("+ new")
    expect(box(page)).to_be_focused()

    served.stop()
    expect(page.locator("#notices")).to_contain_text("The connection to the server is lost.")

    served.start()
    expect(page.locator("#notices")).to_contain_text("The turn goes on once you have answered.")
    button(page, "Allow").click()
    turn = puppet.next_turn()
    turn.take()
    assert turn.approve("edit_file", change, effect="edit", call_id="1") is True
    turn.record("tool_result", "Written", call_id="1")
    turn.finish("Done")
    expect(page.locator(".tool .state")).to_have_text("Written")
    expect(page.locator(".assistant")).to_have_text("Done")
    expect(page.locator(".request")).to_have_count(0)


def test_hostile_looking_text_stays_text_and_markdown_is_drawn(page, puppet):
    hostile = "<img src=x onerror=alert(1)><script>alert(1)</script> &lt; <b>bold</b>"
    turn = start(page, puppet, hostile, queued=[hostile])
    turn.emit(hostile, kind="reasoning")
    turn.record(
        "assistant", f"{hostile} [a](javascript:alert(1)) [b](data:text/html,x) ![c](https://example.com/c.png)"
    )
    turn.record("tool_call", hostile, data={hostile: hostile}, call_id="1")
    turn.record("tool_result", hostile, call_id="1")
    turn.begin("approve", hostile, {"command": "ls\u202e"}, effect="execute")
    turn.begin("ask", [Question(hostile, (hostile,))])
    for place in (".user", ".assistant", ".reasoning", ".tool", "#queue", ".request h2 code", "legend", "label"):
        expect(page.locator(place)).to_contain_text(hostile)
    expect(page.locator("#sessions")).to_contain_text(hostile[:50])
    expect(page.locator(".request .arguments")).to_have_text('command: "ls\\u202e"')
    expect(page.locator("body script, img:not([src='page/icon.svg']), .markdown b")).to_have_count(0)
    assert page.locator("#transcript a").evaluate_all("all => all.map(a => a.href)") == ["https://example.com/c.png"]

    drawn = {
        "**a *b*** snake_case_name 2 * 3": "<p><strong>a <em>b</em></strong> snake_case_name 2 * 3</p>",
        "`*a*` \\*b\\* ~~c~~ **open": "<p><code>*a*</code> *b* <del>c</del> **open</p>",
        "# T\n3. a\n   - b\n4. c": '<h2>T</h2><ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p>',
        "> q\n\n---": "<blockquote><p>q</p></blockquote><hr>",
        "a|b\n-|-:\n1|2": '<td>1</td><td class="right">2</td>',
        "```py\n# *x*": "<pre><code># *x*</code></pre>",
        ">" * 50_000 + "*a _b [" * 50_000: "<blockquote>" * 12 + "<p>",
    }
    draw = "async text => (await import('./page/markdown.js')).markdown(text).innerHTML"
    for text, html in drawn.items():
        assert html in page.evaluate(draw, text).replace(' dir="auto"', "").replace(' class=""', "")


def test_streaming_questions_stop_regenerate_and_edit(page, puppet):
    turn = start(page, puppet)
    answers = turn.begin("ask", [Question("Which?", ("x", "y")), Question("Why?")])
    page.get_by_label("y", exact=True).check()
    page.get_by_label("Your answer").fill("because")
    turn.emit("So **far**")
    expect(page.locator(".streaming strong")).to_have_text("far")
    button(page, "Answer").click()
    assert list(answers.result()) == ["y", "because"]

    page.reload()
    expect(page.locator(".streaming")).to_have_text("So far")
    button(page, "Stop").click()
    button(page, "Stop now").click()
    expect(page.locator("#notices")).to_contain_text("The last turn was stopped.")

    button(page, "Regenerate").click()
    turn = puppet.next_turn()
    turn.take()
    turn.finish("Second")
    expect(page.locator(".assistant")).to_have_text(["Second"])

    puppet.autoplay()
    button(page, "Edit and send again").click()
    expect(box(page)).to_have_value("A")
    say(page, "A2")
    expect(page.locator("#transcript article")).to_have_text(["A2", "echo: A2"])


def test_by_keyboard_at_phone_width_with_a_hold_and_a_second_tab(page, puppet, served):
    page.set_viewport_size({"width": 360, "height": 640})
    other = page.context.new_page()
    other.goto(served.url)
    served.http.post("sessions/chat/pause")
    say(page, "B", "C", "D" * 300)
    shows_queue(page, ["B", "C", "D" * 300])
    expect(page.locator("#notices")).to_contain_text("The conversation is paused.")
    assert page.evaluate("[...document.querySelectorAll('main *')].every(e => e.getBoundingClientRect().right <= 360)")
    expect(other.locator("#sessions li")).to_have_text(["BHeld, 3 queued"])

    for key in ("ArrowUp", "x"):
        page.keyboard.press(key)
    shows_queue(page, "BC")
    for key in ("ArrowUp", "u"):
        page.keyboard.press(key)
    shows_queue(page, "CB")
    expect(row(page, "C")).to_be_focused()
    puppet.autoplay()
    button(page, "Resume").press("Enter")
    expect(page.locator(".assistant")).to_have_text(["echo: C", "echo: B"])

    box(page).fill("a draft")
    button(page, "Conversations").click()
    button(page, "New conversation").click()
    expect(box(page)).to_have_value("")
    page.go_back()
    expect(box(page)).to_have_value("a draft")
    button(page, "Delete the conversation").click()
    button(page, "Delete").click()
    expect(page.locator("#transcript article")).to_have_count(0)
    expect(other.locator("#sessions li")).to_have_count(0)


def test_a_long_conversation_keeps_its_start_and_loads_it_after_a_reload(page, puppet):
    turn = start(page, puppet)
    for number in range(120):
        turn.record("assistant", str(number))
    everything = ["A", *map(str, range(120))]
    expect(page.locator("#transcript article")).to_have_text(everything)
    expect(page.locator(".assistant").last).to_be_in_viewport()
    page.reload()
    button(page, "Show earlier messages").click()
    expect(page.locator("#transcript article")).to_have_text(everything)
    expect(button(page, "Show earlier messages")).to_be_hidden()
