"""A durable turn queue and supervised runtime for hosts of AI agents."""
