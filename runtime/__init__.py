"""What runs an agent: its `Turn`, the runner, and the services that a host offers it."""
