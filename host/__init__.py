"""A durable turn queue and supervised runtime for hosts of AI agents.

States, reasons and modes are plain strings. Times are aware `datetime`s, and durations are seconds. An id has 1 to 256
characters, and no control characters. JSON nests at most 64 levels deep, and has string keys and finite numbers. Text
may hold anything but lone surrogates. `Limits` has the bounds that you can change.
"""

import inspect
from typing import TYPE_CHECKING

from turnkeeper._engine.core import CoreKind
from turnkeeper._services.results import OnResult
from turnkeeper._services.services import AllowFollowUp
from turnkeeper.client import AsyncClient
from turnkeeper.events import AsyncEvents, Events
from turnkeeper.host import AsyncHost
from turnkeeper.inspector import Inspector, copy_store, restore_store
from turnkeeper.models.errors import (
    Busy,
    Conflict,
    Forbidden,
    HostClosed,
    InvalidArgument,
    NotFound,
    OutcomeUnknown,
    QueueFull,
    RetryLater,
    StoreError,
    StoreLocked,
    TooLarge,
    ToolFailed,
    TurnkeeperError,
    TurnStopped,
    Unavailable,
    Unsupported,
)
from turnkeeper.models.launch import Launch, Skill, Subagent, ToolSpec
from turnkeeper.models.limits import Limits, RestartPolicy
from turnkeeper.models.messages.protocol import RecordRole
from turnkeeper.models.parts import PartKind
from turnkeeper.models.records import (
    OWNER,
    Answer,
    Approval,
    Attachment,
    CancelReason,
    ChildState,
    ChildStatus,
    Draft,
    Effect,
    Entry,
    EntryRole,
    Hold,
    HoldReason,
    HostStatus,
    Message,
    MessageState,
    Mode,
    Part,
    Permission,
    Principal,
    Question,
    QueueAction,
    Request,
    RequestKind,
    RequestState,
    Result,
    Role,
    SessionInfo,
    SessionOrder,
    SessionStatus,
    Settings,
    Trace,
    TurnInfo,
    TurnKind,
    TurnStatus,
    Usage,
    WhenBusy,
)
from turnkeeper.models.snapshot import Event, EventKind, Snapshot
from turnkeeper.runtime.launch.config import Auth, Config, Provider
from turnkeeper.runtime.launch.resolver import LaunchRequest, Resolution, Resolver, resolve_launch
from turnkeeper.runtime.sidecar import Sidecar, StrPath
from turnkeeper.runtime.tools.tool import Tool, ToolContext
from turnkeeper.runtime.turn import Agent, Turn
from turnkeeper.session import AsyncSession
from turnkeeper.supervision.process import Diagnose, OnStderr

if TYPE_CHECKING:  # the same classes, with each call spelled out for editors
    from turnkeeper._blocking import Client, Host, Session
else:
    from turnkeeper.client import Client
    from turnkeeper.host import Host
    from turnkeeper.session import Session

__all__ = [
    "OWNER",
    "Agent",
    "AllowFollowUp",
    "Answer",
    "Approval",
    "AsyncClient",
    "AsyncEvents",
    "AsyncHost",
    "AsyncSession",
    "Attachment",
    "Auth",
    "Busy",
    "CancelReason",
    "ChildState",
    "ChildStatus",
    "Client",
    "Config",
    "Conflict",
    "CoreKind",
    "Diagnose",
    "Draft",
    "Effect",
    "Entry",
    "EntryRole",
    "Event",
    "EventKind",
    "Events",
    "Forbidden",
    "Hold",
    "HoldReason",
    "Host",
    "HostClosed",
    "HostStatus",
    "Inspector",
    "InvalidArgument",
    "Launch",
    "LaunchRequest",
    "Limits",
    "Message",
    "MessageState",
    "Mode",
    "NotFound",
    "OnResult",
    "OnStderr",
    "OutcomeUnknown",
    "Part",
    "PartKind",
    "Permission",
    "Principal",
    "Provider",
    "Question",
    "QueueAction",
    "QueueFull",
    "RecordRole",
    "Request",
    "RequestKind",
    "RequestState",
    "Resolution",
    "Resolver",
    "RestartPolicy",
    "Result",
    "RetryLater",
    "Role",
    "Session",
    "SessionInfo",
    "SessionOrder",
    "SessionStatus",
    "Settings",
    "Sidecar",
    "Skill",
    "Snapshot",
    "StoreError",
    "StoreLocked",
    "StrPath",
    "Subagent",
    "TooLarge",
    "Tool",
    "ToolContext",
    "ToolFailed",
    "ToolSpec",
    "Trace",
    "Turn",
    "TurnInfo",
    "TurnKind",
    "TurnStatus",
    "TurnStopped",
    "TurnkeeperError",
    "Unavailable",
    "Unsupported",
    "Usage",
    "WhenBusy",
    "copy_store",
    "resolve_launch",
    "restore_store",
]


def _publish(kind: type) -> None:
    """Have a traceback say `turnkeeper.Conflict`, and `help` show a blocking call's docstring from its async twin."""
    kind.__module__ = __name__
    if twin := globals().get(f"Async{kind.__name__}"):
        for name, call in vars(kind).items():
            if name[0] != "_" and call.__doc__ is None:
                call.__doc__ = inspect.getdoc(getattr(twin, name))


for _kind in filter(inspect.isclass, map(globals().get, __all__)):
    _publish(_kind)
