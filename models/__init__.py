"""Records, errors, the pure rules and the store."""
