"""The plan page: its header, its tabs, and what people do on it."""
