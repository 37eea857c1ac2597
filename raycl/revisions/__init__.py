"""How code enters a run's id. docs/ids.md has the rules."""
