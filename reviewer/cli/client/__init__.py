"""The commands that need no Django: those that talk to a server over HTTP, and those that work offline."""
