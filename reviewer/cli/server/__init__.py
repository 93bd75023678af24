"""The commands that run on the server, with its settings and database."""
