"""Puts the parts of a host together, and waits for them."""
