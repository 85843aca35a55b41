"""A scripted model on loopback, which speaks OpenAI chat, OpenAI Responses, Anthropic and Gemini.

    with ModelServer() as model:
        pause = Pause()
        model.script(Reply(calls=[ToolCall("add", {"a": 1})]), Reply("It is one.", during=pause))
        ...  # point a client at `model.url`, or give a process `model.env`
        pause.wait()  # the client has been sent "It ", and no more
        pause.open()
        assert model.requests[0].user_texts == ["hello"]

With the script used up, it replies `echo: ` and the new user messages, joined by ` + `. Like a real
provider it answers 400 to an invalid history, and leaving the `with` block then fails the test.
"""

from turnkeeper.testing.model._request import ModelRequest
from turnkeeper.testing.model._script import Pause, Reply, ToolCall
from turnkeeper.testing.model._server import ModelServer

__all__ = ["ModelRequest", "ModelServer", "Pause", "Reply", "ToolCall"]
