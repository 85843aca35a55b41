"""The scripted model that ships in `turnkeeper.testing.model`. These tests call every place to wait a gate."""

from turnkeeper.testing.model import Call, ModelRequest, ModelServer, Reply
from turnkeeper.testing.model import Pause as Gate

__all__ = ["Call", "Gate", "ModelRequest", "ModelServer", "Reply"]
