"""A real Gitea on SQLite, which refuses to run as root."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx

from tests.installation import PASSWORD, eventually, free_port
from tests.programs import program

NOBODY = 65534
CONFIG = """
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[log]
LEVEL = warn
"""


class Gitea:
    def __enter__(self):
        # pytest's own folders are closed to other users.
        self.folder, port = Path(tempfile.mkdtemp(prefix="gitea-")), free_port()
        self.url, self.process = f"http://127.0.0.1:{port}", None
        (self.folder / "app.ini").write_text(CONFIG.format(folder=self.folder, port=port))
        self.command = [program("gitea"), "--config", self.folder / "app.ini"]
        path = os.pathsep.join([str(program("gitea").parent), os.defpath])
        self.options = {"cwd": self.folder, "env": {"HOME": str(self.folder), "PATH": path}}
        if Path("/proc/self/uid_map").read_text().split()[2] == "1":  # The namespace has only one user.
            self.command = ["unshare", f"--map-user={NOBODY}", *self.command]
        else:
            for each in (self.folder, self.folder / "app.ini"):
                os.chown(each, NOBODY, NOBODY)
            self.options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        self.run("migrate")
        self.process = subprocess.Popen([*self.command, "web"], **self.options)
        try:
            eventually(self.is_up, "Gitea")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def is_up(self):
        assert self.process.poll() is None
        try:
            return httpx.get(f"{self.url}/api/healthz").is_success
        except httpx.TransportError:
            return False

    def run(self, *args):
        done = subprocess.run([*self.command, *args], capture_output=True, text=True, **self.options)
        assert done.returncode == 0, done.stdout + done.stderr

    def add_user(self, name):
        """Returns a client of the API that is signed in as the new user."""
        account = ["--username", name, "--email", f"{name}@example.com", "--password", PASSWORD]
        self.run("admin", "user", "create", *account, "--must-change-password=false")
        return httpx.Client(base_url=f"{self.url}/api/v1", auth=(name, PASSWORD), timeout=60)
