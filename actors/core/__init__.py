"""The only writer of the store, and the way to it."""
