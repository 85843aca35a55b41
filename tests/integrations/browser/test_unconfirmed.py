"""A message that the server has not confirmed is neither lost nor run twice."""

import pytest

from tests.integrations.browser.using import box, button, expect, row, say, shows_queue
from tests.support.waiting import eventually

pytestmark = pytest.mark.integration


class Network:
    """Stands between the page and a paused session, whose queue thus has all that arrived.

    The page gets no events while it is broken, so only an answer can confirm a message.
    """

    def __init__(self, page, served):
        self.loses = None
        self.held = []
        self._page, self._http = page, served.http
        self._http.post("sessions/chat/pause").raise_for_status()
        page.route("**/sessions/chat/events*", lambda route: route.abort() if self.loses else route.continue_())
        page.route("**/sessions/chat/messages", self._carry)

    def _carry(self, route):
        if self.loses in ("answers", "time"):
            self._http.post("sessions/chat/messages", content=route.request.post_data).raise_for_status()
        if self.loses == "time":
            self.held.append(route)
        elif self.loses == "server":
            route.fulfill(status=503, json={"code": "host_closed", "message": "the host is closed"})
        else:
            route.abort() if self.loses else route.continue_()

    def begins_to_lose(self, what):
        self.loses = what
        self._page.reload()
        expect(self._page.locator("#activity")).to_have_text("Not connected")

    def holds_a_send(self):
        while not self.held:
            self._page.evaluate("0")  # Playwright runs a route's handler only during a call

    @property
    def arrived(self):
        return [each["text"] for each in self._http.get("sessions/chat/snapshot").json()["queue"]]

    def mends_with(self, texts):
        self.loses = None
        expect(self._page.locator("#queue h2")).to_have_text(f"{len(texts)} queued")
        shows_queue(self._page, texts)
        assert self.arrived == texts


@pytest.fixture
def network(page, served):
    return Network(page, served)


def doubts(page, *texts):
    expect(page.locator("#queue .status")).to_have_text(["Not confirmed"] * len(texts))
    shows_queue(page, texts)


@pytest.mark.parametrize("lost", ["requests", "answers", "server"])
def test_several_sends_in_doubt_arrive_once_and_in_order_after_a_reload(page, network, lost):
    network.begins_to_lose(lost)
    say(page, "yes", "other", "yes")
    doubts(page, "yes", "other", "yes")
    expect(page.locator("#notices")).to_contain_text("it will not run twice")
    page.reload()
    doubts(page, "yes", "other", "yes")
    network.mends_with(["yes", "other", "yes"])


def test_the_words_of_a_send_in_doubt_can_be_sent_anew(page, network):
    network.begins_to_lose("answers")
    say(page, "yes")
    doubts(page, "yes")
    network.mends_with(["yes"])
    say(page, "other", "yes")
    network.mends_with(["yes", "other", "yes"])


def test_what_is_typed_meanwhile_is_a_message_of_its_own(page, network):
    network.begins_to_lose("time")
    say(page, "pay")
    box(page).fill("next")
    network.holds_a_send()
    network.held.pop().abort()
    doubts(page, "pay")
    expect(box(page)).to_have_value("next")
    network.loses = None
    box(page).press("Enter")
    network.mends_with(["pay", "next"])


def test_a_reload_while_a_send_is_on_its_way_loses_none_behind_it(page, network):
    network.begins_to_lose("time")
    say(page, "first", "second")
    network.holds_a_send()
    page.reload()
    doubts(page, "first", "second")
    network.mends_with(["first", "second"])


def test_a_send_in_doubt_can_be_removed_or_sent_again_at_once(page, served):
    served.http.post("sessions/chat/pause")
    expect(page.locator("#activity")).to_have_text("Held")
    page.route("**/sessions/chat/messages", lambda route: route.abort())
    say(page, "A", "B")
    doubts(page, "A", "B")
    button(row(page, "A"), "Remove").click()
    doubts(page, "B")
    page.unroute("**/sessions/chat/messages")
    button(row(page, "B"), "Send again").click()
    expect(page.locator("#queue h2")).to_have_text("1 queued")
    assert [each["text"] for each in served.http.get("sessions/chat/snapshot").json()["queue"]] == ["B"]


def test_what_is_sent_while_the_server_is_down_runs_when_it_is_back(page, puppet, served):
    puppet.autoplay()
    served.stop()
    say(page, "A", "B")
    doubts(page, "A", "B")
    served.start()
    expect(page.locator(".assistant")).to_have_text(["echo: A", "echo: B"])
    assert puppet.seen == ["A", "B"]


def test_the_page_asks_before_it_is_left_with_a_message_in_doubt(page):
    asks = "!dispatchEvent(new Event('beforeunload', { cancelable: true }))"
    assert not page.evaluate(asks)
    page.route("**/sessions/chat/messages", lambda route: route.abort())
    say(page, "A")
    doubts(page, "A")
    assert page.evaluate(asks)


def test_a_send_in_doubt_does_not_bring_a_deleted_conversation_back(page, puppet, served):
    puppet.autoplay()
    say(page, "first")
    expect(page.locator(".assistant")).to_have_text(["echo: first"])
    page.route("**/sessions/chat/messages", lambda route: route.abort())
    say(page, "pay")
    doubts(page, "pay")
    address = page.url
    page.goto("about:blank")
    page.unroute("**/sessions/chat/messages")
    served.http.delete("sessions/chat").raise_for_status()
    page.goto(address)
    expect(page.locator("#notices")).to_contain_text("was deleted")
    expect(box(page)).to_have_value("pay")
    assert served.http.get("sessions").json() == []


def test_a_send_in_doubt_arrives_though_its_conversation_is_no_longer_shown(page, puppet, served):
    puppet.autoplay()
    served.stop()
    say(page, "A")
    doubts(page, "A")
    page.locator("#new").click()
    served.start()
    eventually(lambda: puppet.seen == ["A"])


def test_a_refused_message_goes_back_to_the_message_box(page):
    refusal = {"code": "queue_full", "message": "too many wait"}
    page.route("**/sessions/chat/messages", lambda route: route.fulfill(status=429, json=refusal))
    say(page, "A")
    expect(page.locator("#notices")).to_contain_text("too many wait")
    expect(box(page)).to_have_value("A")
    shows_queue(page, [])
