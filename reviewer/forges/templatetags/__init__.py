"""Template tags that link to a forge."""
