"""Keeps the last host's profile in the store, for clients."""

from typing import TYPE_CHECKING, Any

import msgspec
from peewee import SQL

from turnkeeper.models.errors import StoreError, TurnkeeperError
from turnkeeper.models.hosts import Hosts, Profile
from turnkeeper.models.json_values import encode
from turnkeeper.models.log import log_failure
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.fetching import fetch
from turnkeeper.models.store.migrations import latest_version
from turnkeeper.models.store.tables import Meta

if TYPE_CHECKING:
    from turnkeeper.models.store.location import Location

_LIVING = "SELECT id FROM host WHERE expires_at > extract(epoch FROM clock_timestamp()) ORDER BY id"


def connect_as_host(location: "Location", profile: Profile) -> Connection:
    connection, document = location.connect(), encode(profile).decode()
    try:
        with connection.explained():
            if _stored(connection)[1] != document:
                with connection.transaction(write=True):
                    connection.run(_put, (document,))
    except StoreError as error:  # a host must still open on a full disk
        log_failure("the host's limits could not be stored, so clients follow earlier ones", error)
    except BaseException:
        connection.close()
        raise
    return connection


def read_hosts(connection: Connection) -> Hosts:
    version, document = _stored(connection)
    if version != latest_version():  # a client holds no lease, so nothing keeps a newer host from migrating
        raise StoreError(f"the store now has the schema version {version}; use the release of its hosts")
    try:
        profile = msgspec.json.decode(document, type=Profile)
    except (msgspec.DecodeError, TypeError, ValueError, TurnkeeperError):
        profile = Profile()
    return Hosts(profile, tuple(id for (id,) in connection.execute(_LIVING)) if connection.shared else ())


def _stored(connection: Connection) -> tuple[Any, Any]:
    """The schema's version, and the profile as JSON."""
    found = {name: value if name == "version" else document for name, value, document in fetch(connection, _all)}
    return found.get("version"), found.get("profile")


def _all(value: SQL) -> Any:
    return Meta.select(Meta.name, Meta.value, Meta.document)


def _put(value: SQL) -> Any:
    insert = Meta.insert(name=SQL("'profile'"), value=SQL("0"), document=value)
    return insert.on_conflict(conflict_target=[Meta.name], preserve=[Meta.document])
