"""JSON-RPC between a host and its child processes."""
