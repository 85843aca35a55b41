"""All that adapters share, so that an adapter only translates."""

from turnkeeper.agents.toolkit.conversation import Conversation, Options
from turnkeeper.agents.toolkit.failures import Failure, ProviderError, StreamCut, classify
from turnkeeper.agents.toolkit.items import File, Item, Outcome, Prompt, Response, Step, ToolCall, ToolResult
from turnkeeper.agents.toolkit.mending import as_json, as_text
from turnkeeper.agents.toolkit.tools import Tools

__all__ = [
    "Conversation",
    "Failure",
    "File",
    "Item",
    "Options",
    "Outcome",
    "Prompt",
    "ProviderError",
    "Response",
    "Step",
    "StreamCut",
    "ToolCall",
    "ToolResult",
    "Tools",
    "as_json",
    "as_text",
    "classify",
]
