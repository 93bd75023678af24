"""A git repository of several stacks, for tests of `reviewer run` and `reviewer init`."""

import json
import os
import subprocess
from pathlib import Path


class Repository:
    """repo = Repository(tmp_path, {"reviewer.toml": ..., "dev/app/main.tf": ...})
    repo.commit({"dev/app/main.tf": ...})
    site.run("run", cwd=repo.path)
    """

    def __init__(self, folder, files=None):
        self.path, self.states = Path(folder, "repo"), Path(folder, "states")
        self.path.mkdir(parents=True)
        self.states.mkdir()
        self.git("init", "-qb", "main")
        self.git("remote", "add", "origin", "https://git.invalid/shop/infra.git")
        self.commit({".gitignore": ".terraform/\n.terragrunt-cache/\ndist/\n"} | (files or {}))

    def git(self, *args):
        identity = ["-c", "user.name=author", "-c", "user.email=author@example.com"]
        env = os.environ | {"GIT_ALLOW_PROTOCOL": "file"}
        done = subprocess.run(["git", *identity, *args], cwd=self.path, env=env, check=True, capture_output=True)
        return done.stdout.decode().strip()

    def write(self, files):
        """None deletes a file."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files, message="Edit the stacks"):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-qm", message)
        return self.git("rev-parse", "HEAD")

    def state_path(self, name):
        return json.dumps(str(self.states / f"{name.replace('/', '-')}.tfstate"))

    def backend(self, name):
        return f'terraform {{\n  backend "local" {{\n    path = {self.state_path(name)}\n  }}\n}}\n'
