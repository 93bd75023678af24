"""Applies approved plans, knowing the server only through `protocol.Server`. No Django. Start reading at `apply.py`."""
