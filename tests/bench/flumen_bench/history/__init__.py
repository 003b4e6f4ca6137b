"""What the history database costs, against its targets."""
