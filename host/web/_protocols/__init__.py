"""Other front ends' protocols. They know no queue and no turns, but only messages and the replies to them.

A *reply* is all that the transcript has between one user entry and the next.
"""
