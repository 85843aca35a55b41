"""Sessions as a sidebar shows them."""

import random

import pytest

from tests.support.helpers import PATIENCE, reply
from tests.support.waiting import eventually
from turnkeeper import Inspector, InvalidArgument, NotFound, Principal, SessionInfo, TooLarge
from turnkeeper.testing import Gate

ANN, BOB = Principal("ann"), Principal("bob")


@pytest.fixture
def host(open_host, agent):
    return open_host(agent)


def ids(infos):
    return [info.id for info in infos]


def test_a_session_belongs_to_the_first_person_who_writes_to_it(host):
    chat = host.session("chat")
    chat.pause()
    host.session("chat", Principal("extension")).submit("A")
    host.session("chat", BOB).snapshot()
    with pytest.raises(NotFound):
        host.session("chat", BOB).cancel("unknown")
    assert chat.info().user is None
    for principal in (ANN, BOB):
        host.session("chat", principal).submit("B")
    assert (chat.info().user, ids(host.sessions(user="ann"))) == ("ann", ["chat"])
    assert chat.configure(user="bob").user == chat.snapshot().settings.user == "bob"
    assert (host.sessions(user="ann"), ids(host.sessions(user="bob"))) == ([], ["chat"])


def test_a_list_has_titles_and_times_and_the_newest_activity_first(host, store):
    for id in "abc":
        host.session(id).configure(title=f"\0 {id}", user="ann", metadata={"pinned": id == "a"})
    host.session("other").pause()
    made = host.session("a").info()
    reply(host.session("a"), host.session("a").submit("A").id)
    host.session("b").snapshot()  # reading is no activity
    first, *_ = page = host.sessions("ann", "recent")
    assert (ids(page), ids(host.sessions())) == (["a", "c", "b"], ["a", "b", "c", "other"])
    assert (first.title, first.metadata, first.created_at) == ("\0 a", {"pinned": True}, made.created_at)
    assert first.updated_at > made.updated_at
    with Inspector(store) as inspector:
        assert inspector.sessions("ann", "recent") == page


def test_a_list_counts_what_waits_for_a_person_and_for_on_result(open_host, agent):
    gate = Gate()

    async def on_result(result):
        await gate.wait()

    def counts(*expected):
        eventually(lambda: [(info.open_requests, info.results_owed) for info in host.sessions()] == [expected])

    host = open_host(agent, on_result=on_result)
    chat = host.session("chat")
    agent.on("A", lambda turn: turn.approve("rm"))
    chat.submit("A")
    counts(1, 0)
    chat.answer(chat.snapshot().requests[0].id, True)
    counts(0, 1)
    gate.open()
    counts(0, 0)


@pytest.mark.parametrize("order", ["id", "recent"])
@pytest.mark.parametrize("cursor", [lambda info: info, lambda info: info.id], ids=["info", "id"])
def test_while_paging_a_session_that_does_not_change_appears_once(host, order, cursor):
    rng, steady = random.Random(1), {f"s{number}" for number in range(24)}
    for id in rng.sample(sorted(steady), len(steady)):
        host.session(id).configure(user="ann")
    seen, after = [], None
    while page := host.sessions("ann", order, after, limit=3):
        seen, after = seen + ids(page), cursor(page[-1])
        for id in (page[-1].id, rng.choice(sorted(steady))):
            steady.discard(id)
            if rng.random() < 0.5:
                host.session(id).delete()
            else:
                host.session(id).configure(title=str(len(seen)))
    assert steady and sorted(id for id in seen if id in steady) == sorted(steady)


def test_the_host_tells_of_each_change_but_that_of_the_time_alone(host):
    chat = host.session("chat")
    with host.events(heartbeat=PATIENCE) as events:
        chat.configure(title="first", user="ann")
        chat.configure(permission="auto")
        chat.configure(metadata=[1])
        chat.fork("copy")
        chat.delete()
        host.session("imported").import_transcript([{"role": "user", "text": "A"}])
        host.prune(user="ann")
        told = [(event.kind, SessionInfo.from_dict(event.data)) for event in map(next, [events] * 6)]
    assert [(kind, info.id, info.user, info.metadata) for kind, info in told] == [
        ("session", "chat", "ann", {}),
        ("session", "chat", "ann", [1]),
        ("session", "copy", "ann", [1]),
        ("deleted", "chat", "ann", [1]),
        ("session", "imported", None, {}),
        ("deleted", "copy", "ann", [1]),
    ]


def test_metadata_that_only_python_takes_for_equal_is_stored_and_told(host):
    chat = host.session("chat")
    chat.configure(metadata={"pinned": 1})
    with host.events(heartbeat=PATIENCE) as events, chat.events(heartbeat=PATIENCE) as own:
        assert next(own).kind == "snapshot"
        chat.configure(metadata={"pinned": True})
        assert chat.info().metadata["pinned"] is True
        told = (event.data["metadata"]["pinned"] for event in events)
        assert any(each is True for each in told)
        assert next(own).data["metadata"]["pinned"] is True


def test_bad_input_changes_nothing(host):
    chat = host.session("chat")
    for error, call in [
        (TooLarge, lambda: chat.configure(title="x" * 1001)),
        (TooLarge, lambda: chat.configure(metadata={"big": "x" * 70_000})),
        (InvalidArgument, lambda: chat.configure(title=7)),
        (InvalidArgument, lambda: chat.configure(title="\ud800")),
        (InvalidArgument, lambda: chat.configure(user="")),
        (InvalidArgument, lambda: chat.configure(metadata={"set": {1}})),
        (InvalidArgument, lambda: host.sessions(order="newest")),
        (InvalidArgument, lambda: host.sessions(user=ANN)),
        (NotFound, lambda: host.sessions(order="recent", after="unknown")),
    ]:
        with pytest.raises(error):
            call()
    assert host.sessions() == []
