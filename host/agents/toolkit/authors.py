"""Tells a model who wrote what, once more than one has written."""

import json
from collections.abc import Iterable


class Authors:
    """Give it each message's author in order. A label never changes afterwards, so prompt caches hold."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self.known = list(known)[:2]
        """The first two, which is all that a later label depends on."""

    def label(self, author: str) -> str:
        """The line to put before this author's message. It is empty while there has been only one."""
        if len(self.known) == 2:
            return f"[From {_quoted(author)}]"
        if author not in self.known:
            self.known.append(author)
        if len(self.known) == 1:
            return ""
        return f"[From {_quoted(author)}. All earlier messages were from {_quoted(self.known[0])}]"


def _quoted(author: str) -> str:
    return json.dumps(author, ensure_ascii=False)
