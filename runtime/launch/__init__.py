"""What a turn is launched with: configuration, project files and secrets."""
