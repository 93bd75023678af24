"""Names platforms as the engines do, such as linux_amd64."""

import platform

USUAL_PLATFORM = "linux_amd64"
# Holds an empty file named for the platform, when that is not the usual one and the lock file suits no other.
PLATFORM_MARKER = ".terraform/planned-on/"


def this_platform() -> str:
    machine = platform.machine().lower()
    return f"{platform.system().lower()}_{ {'x86_64': 'amd64', 'aarch64': 'arm64'}.get(machine, machine) }"
