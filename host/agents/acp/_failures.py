"""An ACP agent's error as the provider's error that it passes on, so that the toolkit can classify it."""

import re

import acp

from turnkeeper.agents.toolkit import ProviderError

_OUT_OF_QUOTA = -32003
_STATUS = re.compile(r'(?:API Error:|status(?: ?code)?"?:?|rejected \(|"code":|HTTP) ?([45]\d\d)\b', re.I)
_UNREACHABLE = re.compile(
    r"stream (disconnected|closed)|connection (error|lost|refused|reset|closed|failed)|(unable to|cannot) connect"
    r"|ECONN|ENOTFOUND|fetch failed|error sending request|high demand",
    re.I,
)


def as_provider_error(error: acp.RequestError) -> ProviderError:
    """ACP has no form for it. Gemini gives the HTTP status as the code, and the others put it in words."""
    said = f"{str(error).removeprefix('Internal error')} {error.data or ''}"
    status = None
    if error.code == _OUT_OF_QUOTA:
        status = 402
    elif error.code == acp.RequestError.auth_required().code:
        status = 401
    elif 400 <= error.code < 600:
        status = error.code
    elif found := _STATUS.search(said):
        status = int(found[1])
    elif "invalid_request_error" in said:
        status = 400
    return ProviderError(said, status_code=status, kind="outage" if not status and _UNREACHABLE.search(said) else None)
