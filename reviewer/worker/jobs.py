"""The jobs folder, which several workers may share.

Each job has a lock file, held by the worker that attends to it. The kernel frees the lock when that worker dies, and
that is how the next one knows that the job was left behind.
"""

import fcntl
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from uuid import UUID, uuid4

from reviewer.engine.job import Job


class HeldJob(Job):
    """A job whose lock this process holds."""

    def __init__(self, jobs_dir: Path, job_id: UUID, lock: IO[str]) -> None:
        super().__init__(jobs_dir / str(job_id))
        self.id = job_id
        self._lock = lock
        self._lock_path = jobs_dir / "locks" / f"{job_id}.lock"

    def remove(self) -> None:
        """Delete the folder and then the lock file."""
        super().remove()
        self._lock_path.unlink(missing_ok=True)

    def release(self) -> None:
        """Free the lock. Unless the job was removed first, it now counts as left behind."""
        self._lock.close()


class JobsFolder:
    def __init__(self, path: Path) -> None:
        self._path, self._locks = path, path / "locks"
        self._path.mkdir(mode=0o711, parents=True, exist_ok=True)
        self._locks.mkdir(mode=0o700, exist_ok=True)

    def new_job(self) -> HeldJob:
        job_id = uuid4()
        # The lock file gets its name only once it is held, so that nobody takes the job for left behind.
        draft = self._locks / f"{job_id}.new"
        lock = draft.open("w")
        fcntl.flock(lock, fcntl.LOCK_EX)
        draft.rename(draft.with_suffix(".lock"))
        return HeldJob(self._path, job_id, lock)

    def left_behind(self, skip: set[UUID]) -> Iterator[HeldJob]:
        """Take hold of each job that no worker holds, but for those in `skip`."""
        for path in self._locks.glob("*.lock"):
            if UUID(path.stem) not in skip and (lock := _try_lock(path)):
                yield HeldJob(self._path, UUID(path.stem), lock)


def _try_lock(path: Path) -> IO[str] | None:
    try:
        lock = path.open()
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock
