"""Logging that cannot leak what users or models wrote."""

import traceback


def log_warning(text: str) -> None:
    """`text` must hold nothing that a user or a model wrote."""
    from loguru import logger

    logger.opt(depth=1).warning("{}", text)


def log_failure(what: str, error: BaseException) -> None:
    """Log where `error` was raised. Its message and local variables may hold prompts, so they stay out."""
    from loguru import logger  # slow to import, and most runs never fail

    frames = "".join(
        f'\n  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}'
        for frame, line in traceback.walk_tb(error.__traceback__)
    )
    logger.opt(depth=1).warning("{}: {}{}", what, type(error).__name__, frames)
