"""JSON values: the one encoder, and copies that cannot change once a record holds them."""

from typing import Any, NoReturn

import msgspec

MAX_DEPTH = 64


def _plain(value: object) -> str | float:
    """Template engines, chat libraries and numpy hand out subclasses, which msgspec does not take."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    raise TypeError(f"a {type(value).__name__} is not JSON")


encode = msgspec.json.Encoder(enc_hook=_plain).encode
_canonical = msgspec.json.Encoder(order="sorted", enc_hook=str).encode


def same_json(one: object, other: object) -> bool:
    """Stricter than `==`, to which `True` is 1."""
    return one is other or _canonical(one) == _canonical(other)


def _refuse(*_args: object, **_kwargs: object) -> NoReturn:
    raise TypeError("records are immutable; change a copy instead")


class FrozenDict(dict[str, Any]):
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # so that a copy is an ordinary dict


class FrozenList(list[Any]):
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


EMPTY = FrozenDict()


def frozen(value: Any) -> Any:
    """A deep read-only copy. A value that nests too deeply is left as it is, for the checks to refuse."""
    try:
        return _frozen(value, MAX_DEPTH, {})
    except RecursionError:
        return value


def _frozen(value: Any, depth: int, copies: dict[int, Any]) -> Any:
    if not isinstance(value, (dict, list)) or (depth == MAX_DEPTH and type(value) in (FrozenDict, FrozenList)):
        return value
    if depth == 0:
        raise RecursionError
    # Shared parts are copied once: a few of them, nested, would otherwise take for ever.
    if id(value) not in copies:
        if isinstance(value, dict):
            copies[id(value)] = FrozenDict({k: _frozen(v, depth - 1, copies) for k, v in value.items()})
        else:
            copies[id(value)] = FrozenList([_frozen(item, depth - 1, copies) for item in value])
    return copies[id(value)]
