"""What a host does for its agents and its application, on the event loop."""
