"""Reads a connection string, in any of its usual spellings. No error from here quotes one."""

import re
from contextlib import suppress
from urllib.parse import quote, unquote

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.store.location import POSTGRES_URL

_PAIR = re.compile(r"\s*(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|(?!')((?:[^\s\\]|\\.)*))", re.DOTALL)
# What JDBC, asyncpg and Prisma call an option. Those with no name here only tell a driver of a pooler.
_ALIASES = {
    "applicationname": "application_name",
    "connecttimeout": "connect_timeout",
    "currentschema": "schema",
    "database": "dbname",
    "ssl": "sslmode",
    "pgbouncer": "",
    "preparethreshold": "",
}
_SSL_MODES = {"true": "require", "false": "disable"}
_SECRETS = ("password", "sslpassword")
# A slip in the spelling moves the password, or a piece of it, into a part that errors show.
_MISPLACED = {
    "host": r"[\s=&?;#]|[^,]@",
    "hostaddr": r"[\s=&?;#@]",
    "port": r"[^\d,]",
    "dbname": r"[=@]",
    "user": r"[=?]",
}


class Address:
    """A database, and the schema in it that holds the store."""

    def __init__(self, text: str) -> None:
        options = _parsed(text)
        self.schema = options.pop("schema", "turnkeeper")
        if not re.fullmatch("[a-z_][a-z0-9_]{0,62}", self.schema):
            raise InvalidArgument("the store's schema must be a name of lower-case letters, digits and underscores")
        # Only `spelled` writes this one, for a core in another process.
        wait = options.pop("turnkeeper_wait", "")
        self.wait = float(wait) if re.fullmatch(r"\d+\.\d+", wait) else None
        """How long to wait for an older host to leave, if that was said."""
        self.options = options
        found = self.resolved()
        where = ":".join(filter(None, (found.get("host") or found.get("hostaddr"), found.get("port"))))
        self.name = f"postgresql://{where}/{found.get('dbname', '')}"

    def spelled(self) -> str:
        """A string that gives this address again. It holds the password."""
        ours = {"schema": self.schema, "turnkeeper_wait": "" if self.wait is None else f"{self.wait:f}"}
        query = "&".join(f"{name}={quote(value, safe='')}" for name, value in (self.options | ours).items())
        return f"postgresql:///?{query}"

    def resolved(self) -> dict[str, str]:
        """The options, with what libpq adds to them from a service file and from the `PG*` variables."""
        # libpq resolves them only for a connection. This one fails on its `sslmode` before it opens a socket.
        attempt = pq.PGconn.connect_start(make_conninfo("", **self.options | {"sslmode": "-"}).encode())
        try:
            found = {each.keyword.decode(): each.val.decode(errors="replace") for each in attempt.info if each.val}
        finally:
            attempt.finish()
        found.pop("sslmode", None)
        return found | self.options

    def explain(self, error: BaseException) -> str:
        """The server's or the driver's own words, without the details, which may quote a row."""
        text = isinstance(error, psycopg.Error) and error.diag.message_primary
        text = text or str(error).partition("\n")[0] or type(error).__name__
        for secret in filter(None, map(self.options.get, _SECRETS)):
            text = text.replace(secret, "***")
        return text


def _parsed(text: str) -> dict[str, str]:
    scheme = POSTGRES_URL.match(text)
    with suppress(psycopg.Error, ValueError):  # its message quotes the string, and so the password
        options = _url_options(text[scheme.end() :]) if scheme else _renamed(_pairs(text))
        make_conninfo("", **dict.fromkeys(options.keys() - {"schema", "turnkeeper_wait"}, "x"))  # knows each name
        if not any(_is_misplaced(name, value) for name, value in options.items()):
            return options
    if scheme:
        raise InvalidArgument(
            "store is not a valid postgresql:// URL; percent-encode any @ / ? & or % in its password, "
            "and give only libpq's options and `schema`"
        )
    raise InvalidArgument(
        "store is not a valid connection string; write it as `host=db dbname=app user=me password='a b'`, "
        "with only libpq's keywords and `schema`, or as a postgresql:// URL"
    )


def _url_options(rest: str) -> dict[str, str]:
    # A password may hold a `?`, and a query an `@`.
    credentials = re.match(r"(?![^/@]*[?&](?i:user|password)=)[^/@]*@", rest)
    start = credentials.end() if credentials else 0
    place, _, query = rest[start:].partition("?")
    options = {name: str(value) for name, value in conninfo_to_dict(f"postgresql://{rest[:start]}{place}").items()}
    pairs = [option.split("=", 1) for option in query.split("&") if option]
    return options | _renamed([(unquote(name), unquote(value, errors="strict")) for name, value in pairs])


def _pairs(text: str) -> list[tuple[str, str]]:
    pairs, at = [], 0
    while pair := _PAIR.match(text, at):
        pairs.append((pair[1], re.sub(r"\\(.)", r"\1", pair[2] or pair[3] or "", flags=re.DOTALL)))
        at = pair.end()
    if at < len(text) or re.search(r";\s*(host|server|database|user\s*(name|id)?)\s*=", text, re.IGNORECASE):
        raise ValueError
    return pairs


def _renamed(pairs: list[tuple[str, str]]) -> dict[str, str]:
    options = {_ALIASES.get(name.lower(), name.lower()): value for name, value in pairs}
    options.pop("", None)
    if mode := _SSL_MODES.get(options.get("sslmode", "")):
        options["sslmode"] = mode
    return options


def _is_misplaced(name: str, value: str) -> bool:
    if b"\0" in value.encode():
        return True
    if name in _SECRETS:
        return False
    is_folder = name == "host" and value.startswith("/")
    suspect = None if is_folder else _MISPLACED.get(name)
    return bool(re.search(r"(?i)password\s*=|://", value) or (suspect and re.search(suspect, value)))
