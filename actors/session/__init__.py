"""The actor of one session, and what it owns."""
