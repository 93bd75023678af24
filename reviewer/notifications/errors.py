"""The error that every medium raises."""


class NotSent(Exception):
    """Sending failed. The message is stored and shown, so it never quotes an address or a receiver's answer."""
