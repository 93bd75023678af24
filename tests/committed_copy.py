"""The checkout's files as they are now, committed to a repository of their own, for pip to install from."""

import shutil
import subprocess

from tests.programs import CHECKOUT


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def committed_copy(folder):
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-b", "main"], ["add", "."], [*identity, "commit", "-m."]):
        run("git", *command, cwd=folder)
    return folder
