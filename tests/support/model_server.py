"""The scripted model that ships in `turnkeeper.testing.model`. These tests call every place to wait a gate."""

from turnkeeper.testing.model import ModelRequest, ModelServer, Reply, ToolCall
from turnkeeper.testing.model import Pause as Gate

__all__ = ["Gate", "ModelRequest", "ModelServer", "Reply", "ToolCall"]
