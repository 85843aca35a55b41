"""Logging that cannot leak what users or models wrote, and cannot fail."""

import traceback
from contextlib import suppress


def load_logger() -> None:
    """loguru is slow to import, so only a host does it, when it opens: a later failure may leave no file to spare."""
    import loguru  # noqa: F401


def log_warning(text: str, depth: int = 1, *, session_id: str | None = None) -> None:
    """`text` must hold nothing that a user or a model wrote."""
    with suppress(Exception):  # whoever logs is dealing with trouble, and must get on with that
        from loguru import logger

        logger.bind(session_id=session_id).opt(depth=depth).warning("{}", text)


def log_failure(what: str, error: BaseException, *, session_id: str | None = None) -> None:
    """Log where `error` was raised. Its message and local variables may hold prompts, so they stay out."""
    frames = "".join(
        f'\n  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}'
        for frame, line in traceback.walk_tb(error.__traceback__)
    )
    if session_id is not None:
        what = f"{what} (session {session_id!r})"
    log_warning(f"{what}: {type(error).__name__}{frames}", depth=2, session_id=session_id)
