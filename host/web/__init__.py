"""An ASGI app that serves a host's sessions to browsers: as JSON routes and events, the AI SDK, and AG-UI."""

try:
    from turnkeeper.web._access import Authenticate, Authorize
    from turnkeeper.web._app import create_app
    from turnkeeper.web._limits import WebLimits
    from turnkeeper.web._views import Secret
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "turnkeeper.web needs Turnkeeper's 'web' extra: run `pip install '.[web]'` in a clone, "
        "or `pip install 'turnkeeper[web] @ git+URL'` with the repository's URL",
        name=error.name,
    ) from error

__all__ = ["Authenticate", "Authorize", "Secret", "WebLimits", "create_app"]

WebLimits.__module__ = __name__
