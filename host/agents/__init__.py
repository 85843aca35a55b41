"""Adapters that put an existing agent behind Turnkeeper."""
