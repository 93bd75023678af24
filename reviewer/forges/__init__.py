"""Comments and statuses on pull requests."""
