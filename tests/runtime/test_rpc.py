"""Two peers over real pipes."""

import io
import os
import threading
from concurrent.futures import Future
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.runtime.wire import frame
from tests.support.waiting import PATIENCE
from turnkeeper import Conflict, InvalidArgument, TooLarge, Unavailable, Unsupported
from turnkeeper.models.errors import StoreAway, StoreUnusable
from turnkeeper.runtime.rpc.connection import RpcConnection, decode
from turnkeeper.supervision.process import ChildUnusable


@pytest.fixture
def connect():
    peers, threads = [], []

    def connect(handlers):
        near, far = RpcConnection({}), RpcConnection(handlers)
        for writer, reader in ((near, far), (far, near)):
            source, sink = os.pipe()
            writer.connect(open(sink, "wb", 0))  # noqa: SIM115
            threads.append(threading.Thread(target=listen, args=(reader, source)))
            threads[-1].start()
        peers.extend((near, far))
        return near

    def listen(peer, source):
        peer.listen(partial(os.read, source))
        os.close(source)

    yield connect
    for peer in peers:
        peer.hang_up()
    for thread in threads:
        thread.join()


def begin(peer, method, params=None, returns=str):
    future = Future()
    peer.call(method, params, returns, future.set_result)
    return future


def ask(*args, **kwargs):
    return begin(*args, **kwargs).result(PATIENCE)


def echo(params, reply):
    reply(decode(params, str))


@pytest.mark.parametrize(
    "error", [Conflict("stale", "old"), StoreUnusable("damaged"), StoreAway("gone"), ChildUnusable("missing")]
)
def test_an_error_crosses_as_itself(connect, error):
    crossed = ask(connect({"fail": lambda _, reply: reply(error)}), "fail")
    assert (type(crossed), crossed.to_dict()) == (type(error), error.to_dict())


def test_a_call_that_cannot_be_made_fails_alone(connect):
    peer = connect({"echo": echo, "odd": lambda _, reply: reply(object())})
    peer.max_outgoing = 1000
    assert type(ask(peer, "nonsense")) is Unsupported
    assert type(ask(peer, "echo", 7)) is InvalidArgument
    assert type(ask(peer, "echo", "\ud800")) is InvalidArgument
    assert type(ask(peer, "echo", "text", returns=int)) is InvalidArgument
    assert type(ask(peer, "odd")) is InvalidArgument
    assert type(ask(peer, "echo", "x" * 1000)) is TooLarge
    assert ask(peer, "echo", type("Markup", (str,), {})("fine")) == "fine"


def test_calls_in_flight_and_later_ones_fail_on_disconnection(connect):
    peer, death = connect({"never": lambda *_: None}), Unavailable("it died")
    waiting = [begin(peer, "never") for _ in range(3)]
    peer.disconnect(death)
    assert [future.result(0) for future in (*waiting, begin(peer, "never"))] == [death] * 4


def test_answers_find_their_calls_in_any_order(connect):
    held = []

    def hold(params, reply):
        held.append(partial(echo, params, reply))
        if len(held) == 100:
            for answer in reversed(held):
                answer()

    peer = connect({"hold": hold})
    futures = [begin(peer, "hold", str(number)) for number in range(100)]
    assert [future.result(PATIENCE) for future in futures] == list(map(str, range(100)))


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["code", "message", "data"]), inner),
    max_leaves=4,
)
near_misses = st.dictionaries(st.sampled_from(["id", "method", "params", "result", "error"]), values)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(st.binary(max_size=30) | near_misses.map(lambda fields: frame(**fields)), max_size=4))
def test_no_noise_keeps_the_next_message_from_arriving(noise):
    heard = []
    peer = RpcConnection({"last": lambda params, _: heard.append(decode(params, str))})
    chunks = iter([*filter(None, noise), b"\n" + frame(method="last", params="word"), b""])
    peer.connect(io.BytesIO())
    peer.listen(lambda _: next(chunks))
    peer.hang_up()
    assert heard == ["word"]
