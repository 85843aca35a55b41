import pytest

from tests.floors import floors

SETUP_CFG = """
[options]
install_requires =
    click>=8.2
    # a reason
    pykka<5,>=4.5

[options.extras_require]
postgres =
    psycopg[binary,pool] >= 3.2.4, <4; os_name == "posix"
dev =
    %(postgres)s
    ruff
"""


def test_the_base_and_every_extra_for_users_are_pinned_to_their_floors():
    assert floors(SETUP_CFG) == ["click==8.2", "pykka==4.5", 'psycopg[binary,pool]==3.2.4; os_name == "posix"']


def test_a_dependency_with_no_floor_is_refused():
    with pytest.raises(SystemExit, match="no lowest version for 'click<9'"):
        floors(SETUP_CFG.replace("click>=8.2", "click<9"))
