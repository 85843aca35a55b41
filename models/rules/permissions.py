"""Who may do what."""

from typing import get_args

from turnkeeper.models.errors import Forbidden
from turnkeeper.models.records import Effect, Permission, Principal, Role

_ROLE_RANK = {role: rank for rank, role in enumerate(get_args(Role))}
_PERMISSION_RANK = {permission: rank for rank, permission in enumerate(get_args(Permission))}
_NEEDED: dict[Effect, Permission] = {"read": "ask", "edit": "accept_edits", "execute": "auto"}


def has_role(principal: Principal, role: Role) -> bool:
    return _ROLE_RANK[principal.role] >= _ROLE_RANK[role]


def authorize(principal: Principal, role: Role) -> None:
    if _ROLE_RANK[principal.role] < _ROLE_RANK[role]:
        raise Forbidden(f"this needs the role {role!r}, and {principal.id!r} has the role {principal.role!r}")


def within(permission: Permission, ceiling: Permission) -> bool:
    return _PERMISSION_RANK[permission] <= _PERMISSION_RANK[ceiling]


def stricter(one: Permission, other: Permission) -> Permission:
    return one if _PERMISSION_RANK[one] <= _PERMISSION_RANK[other] else other


def covers(permission: Permission, effect: Effect) -> bool:
    return within(_NEEDED[effect], permission)
