"""The commands. Rich and Textual are slow to load, so each command imports what it draws with."""
