"""Actors on a shared thread, and the supervision of children. Nothing here knows about turns."""
