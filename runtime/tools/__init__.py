"""Functions that a host offers to its agents."""
