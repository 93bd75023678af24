"""Change sets: the plans of one commit in one repository."""
