"""Resolves each start of a turn, and knows the host's secrets."""

import os
from collections import deque
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from turnkeeper._services.callbacks import Callbacks, CallbackTimeout, Raised
from turnkeeper._services.run import ServedRun
from turnkeeper.models.checks import check_size
from turnkeeper.models.errors import InvalidArgument, TurnkeeperError, Unavailable, describe
from turnkeeper.models.json_values import encode
from turnkeeper.models.launch import Launch
from turnkeeper.models.limits import Limits
from turnkeeper.models.log import log_failure
from turnkeeper.runtime.launch.config import Config, StrPath, usability
from turnkeeper.runtime.launch.resolver import LaunchRequest, Resolution, Resolver, read_secret, resolve_launch
from turnkeeper.runtime.launch.secrets import Secrets

# A sidecar outlives its turns, and may print a key that it was given for an earlier one.
REMEMBERED_SECRETS = 1024


class Launcher:
    def __init__(self, config: Config | StrPath | None, resolver: Resolver | None, limits: Limits) -> None:
        if not isinstance(config, Config | str | os.PathLike | None):
            raise InvalidArgument(f"config must be a Config or the path of a TOML file, not a {type(config).__name__}")
        if resolver is not None and not callable(resolver):
            raise InvalidArgument(f"resolver must be a function, not a {type(resolver).__name__}")
        self.configured = config is not None or resolver is not None
        self.config = config if isinstance(config, Config) else Config() if config is None else Config.load(config)
        self.variables = frozenset(each.secret_env for each in self.config.providers.values() if each.secret_env)
        self._resolver = resolve_launch if resolver is None else resolver
        self._limits = limits
        self._issued: deque[str] = deque(maxlen=REMEMBERED_SECRETS)

    def secrets(self) -> Secrets:
        """All that the host holds, or has lately given out. Safe on any thread."""
        return Secrets((*map(read_secret, self.variables), *self._issued.copy()))

    def providers(self) -> dict[str, bool] | None:
        """Whether each can be used, or `None` if any name will do."""
        return usability(self.config) if self._resolver is resolve_launch and self.config.providers else None

    async def resolve(self, run: ServedRun, callbacks: Callbacks) -> None:
        """Give `run` its launch and its credentials."""
        start, stored, timeout = run.start, run.start.launch, self._limits.call_timeout
        request = LaunchRequest(
            start.session_id, start.turn_id, start.kind, stored.provider, stored.model, stored.project, self.config
        )
        try:
            launch, credentials = self._checked(await callbacks.run(self._resolver, timeout, request))
        except CallbackTimeout:
            raise Unavailable(f"the launch was not resolved within {timeout:g} s; see Limits.call_timeout") from None
        except Raised as raised:
            raise self._typed(raised.error, start.session_id) from None
        self._issued.extend([secret for secret in credentials.values() if secret not in self._issued])
        run.credentials = credentials
        run.secrets = Secrets((*map(read_secret, self.variables), *credentials.values()))
        run.start = replace(start, launch=run.secrets.redact(launch))

    def _checked(self, resolution: Any) -> tuple[Launch, dict[str, str]]:
        """A copy made through JSON, so that what a sidecar could not be sent fails in process too."""
        if not isinstance(resolution, Resolution) or not isinstance(resolution.credentials, Mapping):
            raise InvalidArgument("the resolver must return a Resolution(launch, credentials)")
        try:
            encoded = encode(resolution.launch)
            check_size("the turn's launch", len(encoded), self._limits.entry_bytes, "entry_bytes")
            credentials = msgspec.convert(dict(resolution.credentials), dict[str, str])
            return msgspec.json.decode(encoded, type=Launch), credentials
        except (msgspec.ValidationError, TypeError, UnicodeError) as error:
            raise InvalidArgument(f"the resolved launch is not valid: {error}") from None

    def _typed(self, error: BaseException, session_id: str) -> TurnkeeperError:
        if not isinstance(error, TurnkeeperError):
            log_failure("the resolver failed", error, session_id=session_id)
            error = Unavailable(f"the resolver raised {describe(error)}")
        error.args = (self.secrets().redact_error(str(error)),)
        return error
