from msgspec.structs import replace

from turnkeeper.models.rows import SessionRow
from turnkeeper.models.rules import State


def test_a_copy_has_every_field_and_shares_nothing_that_rules_change_in_place():
    blank = State(SessionRow("chat", "key"))
    mutable = [name for name in State.__struct_fields__ if isinstance(getattr(blank, name), dict | list | set)]
    state = replace(blank, **{name: object() for name in State.__struct_fields__[1:] if name not in mutable})
    copy = state.copy()
    assert copy == state
    shared = {name for name in ("session", *mutable) if getattr(copy, name) is getattr(state, name)}
    assert shared == {"requests", "scheduled", "calls"}
