"""The agents that a command can run, and the options that choose one."""
