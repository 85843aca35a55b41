"""The keys that an ACP agent is given in `env`: finding them, and having the agent log in with them."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from turnkeeper.agents.acp._rpc import dig

_SECRET_NAME = re.compile(r"(keys?|token|secrets?|pass(word|wd|phrase)?|credentials?|auth(orization)?)(?![a-z])", re.I)
_LOOKS_RANDOM = re.compile(r"sk-[\w-]+|[\w.+=-]*(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{20}[\w.+=/-]*")
_EMBEDDED = re.compile(r"://[^/@\s:]*:([^/@\s]+)@|\b(?:Bearer|Basic) (\S+)")
_USES_A_KEY = re.compile(r"key|token|env", re.I)
_LONGEST_TOKEN = 4096


def keys_in(env: Mapping[str, Any]) -> Iterator[str]:
    """The values that are secret by their name or their look, also inside a URL, a header or JSON.

    To take every value for a secret would blot out paths, and the names of models.
    """
    for name, value in env.items():
        if isinstance(value, dict):
            yield from keys_in(value)
        elif isinstance(value, str) and value.lstrip().startswith("{"):
            with suppress(ValueError):
                yield from keys_in(json.loads(value))
        elif isinstance(value, str) and value and not (os.path.isabs(value) and os.path.exists(value)):
            yield from (match[1] or match[2] for match in _EMBEDDED.finditer(value))
            if _SECRET_NAME.search(name) or (len(value) <= _LONGEST_TOKEN and _LOOKS_RANDOM.fullmatch(value)):
                yield value


def key_logins(methods: Any, has_key: bool) -> list[str]:
    """The ids of the ways to log in that need no person. Any other might open a browser on the server."""
    methods = methods if isinstance(methods, list) else []
    found = [
        str(dig(method, "id"))
        for method in methods
        if dig(method, "type") != "terminal"
        and any(_USES_A_KEY.search(str(dig(method, field))) for field in ("id", "name", "type"))
    ]
    # To choose a key can make an agent forget its other login.
    return found if has_key or len(found) == len(methods) else []
