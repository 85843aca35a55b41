"""Says how to run an agent in a child process."""


class Sidecar:
    """An agent in a supervised child process."""
