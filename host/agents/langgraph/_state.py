"""The graph's state beside its messages, and where its run stands. Checkpoints last only as long as a run."""

from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from langgraph._internal._serde import build_serde_allowlist
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.constants import START

from turnkeeper.agents.toolkit import Conversation, Tools
from turnkeeper.models.errors import Unsupported

_NOT_KEPT = (START, "messages", "structured_response")


def serializer(graph: Any) -> JsonPlusSerializer:
    """It builds only the types that the state's schema names, since a transcript may have been imported."""
    allowed = build_serde_allowlist(schemas=list(graph.builder.schemas), channels=graph.builder.channels)
    return JsonPlusSerializer(allowed_msgpack_modules=allowed)


def own_open(tools: Tools) -> list[str]:
    """The calls that the graph has yet to run."""
    return [call.id for call in tools.open if not tools.provides(call.name)]


class State:
    def __init__(self, chat: Conversation, graph: Any, serde: JsonPlusSerializer) -> None:
        self.edits: dict[str, Any] = {}
        """By a message's id, a digest of its content in the transcript, and what the graph made of that."""
        self._chat, self._graph, self._serde = chat, graph, serde
        self._kept: dict[str, Any] | None = None
        self._values = self.place = ""

    async def load(self) -> None:
        if self._kept is None:
            kept = await self._chat.kept()
            self._kept = kept = dict(kept) if isinstance(kept, dict) else {}
            self._values = kept["values"] if (values := self._unpacked(kept.get("values"))) else ""
            with suppress(AttributeError, TypeError, ValueError):  # anyone can make an entry to import
                self.edits = {id: [digest, content] for id, (digest, content) in values.get("messages", {}).items()}
            place = self._unpacked(kept.get("place"))
            if place and kept.get("at") == self._moment() and place.keys() <= self._graph.channels.keys():
                self.place = kept["place"]  # a deploy may have changed the graph

    def channels(self) -> dict[str, Any]:
        values = self._unpacked(self._values) | self._unpacked(self.place)
        return {key: value for key, value in values.items() if key in self._graph.channels and key not in _NOT_KEPT}

    def note(self, channels: dict[str, Any]) -> None:
        """Take both from a checkpoint. The channels that the state's schema does not name trigger the next nodes."""
        rest = {key: channels[key] for key in sorted(channels) if key not in _NOT_KEPT}
        values = {key: rest.pop(key) for key in list(rest) if key in self._graph.builder.channels}
        self._values = self._packed(values | ({"messages": self.edits} if self.edits else {}))
        self.place = self._packed({k: v for k, v in rest.items() if v or k.startswith("branch:")})

    def to_keep(self, *, with_place: bool) -> dict[str, Any] | None:
        """`None` if it has not changed. The place does with each step, so it is kept only where a run breaks off."""
        kept: dict[str, Any] = {"values": self._values} if self._values else {}
        if with_place and self.place:
            kept |= {"place": self.place, "at": self._moment()}
        changed, self._kept = kept != self._kept, kept
        return kept if changed else None

    def _moment(self) -> str:
        return " ".join([self._chat.turn.id, "calling" if own_open(self._chat.tools) else "idle"])

    def _packed(self, values: dict[str, Any]) -> str:
        try:
            return b64encode(self._serde.dumps_typed(values)[1]).decode() if values else ""
        except (TypeError, ValueError) as error:
            raise Unsupported(f"the graph's state cannot be stored ({error}); use an UntrackedValue") from None

    def _unpacked(self, text: Any) -> dict[str, Any]:
        with suppress(TypeError, ValueError):
            return dict(self._serde.loads_typed(("msgpack", b64decode(text))))
        return {}


class _Unserialized:
    """So that a step's checkpoint costs nothing, however long the history is."""

    def dumps_typed(self, obj: Any) -> tuple[str, Any]:
        return "object", obj

    def loads_typed(self, data: tuple[str, Any]) -> Any:
        return data[1]


class Saver(InMemorySaver):
    """Begins with `channels`. The graph awaits `between(channels, is_root)` after each step."""

    def __init__(
        self, thread: str, channels: dict[str, Any], between: Callable[[dict[str, Any], bool], Awaitable[None]]
    ) -> None:
        super().__init__(serde=_Unserialized())
        self._between = between
        first: Any = empty_checkpoint()
        first["v"] = 4  # an older format is migrated, which drops a value that has a node's name
        first["channel_values"] = channels
        first["channel_versions"] = dict.fromkeys(channels, self.get_next_version(None, None))
        config: Any = {"configurable": {"thread_id": thread, "checkpoint_ns": ""}}
        self.put(config, first, {"source": "loop", "step": -1, "parents": {}}, first["channel_versions"])

    async def aput(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        if metadata["source"] == "loop":
            await self._between(checkpoint["channel_values"], not config["configurable"]["checkpoint_ns"])
        return self.put(config, checkpoint, metadata, new_versions)
