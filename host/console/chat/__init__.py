"""`turnkeeper chat`: the screen, and the agents that it can run."""
