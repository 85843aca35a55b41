"""Finds the actor of each session, and sees that every call gets an answer."""
