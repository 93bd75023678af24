"""Findings that an admin has muted for some stacks."""
