"""How a client reaches a store: through the live host of a SQLite file, or with actors of its own."""
