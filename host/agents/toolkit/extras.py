"""What an adapter says when its optional dependencies are missing."""

from collections.abc import Iterator
from contextlib import contextmanager


def how_to_install(extra: str) -> str:
    return (
        f"run `pip install '.[{extra}]'` in a clone, "
        f"or `pip install 'turnkeeper[{extra}] @ git+URL'` with the repository's URL"
    )


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Put it around the imports that `extra` provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"this adapter needs Turnkeeper's {extra!r} extra: {how_to_install(extra)}"
        raise ModuleNotFoundError(message, name=error.name) from error
