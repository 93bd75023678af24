"""Runs a command where there is no network but loopback: python -m tests.loopback COMMAND...

Cloud providers ignore some endpoint settings, so their tests must have nowhere else to go.
"""

import fcntl
import os
import socket
import struct
import sys

_SET_FLAGS, _UP = 0x8914, 0x41


def is_cut_off():
    return all(name in ("lo", "sit0", "tunl0", "ip6tnl0") for _, name in socket.if_nameindex())


if __name__ == "__main__":
    if sys.argv[1] != "--inside":
        unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        os.execvp("unshare", [*unshare, sys.executable, "-m", "tests.loopback", "--inside", *sys.argv[1:]])
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH14x", b"lo", _UP))
    os.execvp(sys.argv[2], sys.argv[2:])
