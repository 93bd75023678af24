"""Keeps artifacts in S3, and turns its errors into refusals that name the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from storages.backends.s3 import S3Storage

from reviewer.refusals import Unavailable


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError) as error:
        raise Unavailable(f"The S3 bucket for artifacts cannot be used, so nothing was changed: {error}") from error


class BucketStorage(S3Storage):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        if options["access_key"]:
            # On a worker, the AWS_* variables are the engine's, and must not be mixed into the bucket's own key.
            options |= {"security_token": None, "session_profile": None}
        else:
            del options["access_key"], options["secret_key"]
        patience = Config(
            connect_timeout=5,
            read_timeout=60,
            retries={"mode": "standard", "total_max_attempts": 3},
            # AWS_ENDPOINT_URL and its kin are the engine's too.
            ignore_configured_endpoint_urls=True,
        )
        super().__init__(**options, file_overwrite=False, max_memory_size=2**23, client_config=patience)

    @_explained()
    def _open(self, name: str, mode: str = "rb") -> Any:
        file = super()._open(name, mode)
        file.seek(0)  # Downloads it now, where an error is explained.
        return file

    @_explained()
    def _save(self, name: str, content: Any) -> Any:
        return super()._save(name, content)

    @_explained()
    def delete(self, name: str) -> None:
        super().delete(name)

    @_explained()
    def exists(self, name: str) -> bool:
        return bool(super().exists(name))

    @_explained()
    def listdir(self, name: str) -> Any:
        return super().listdir(name)

    @_explained()
    def get_modified_time(self, name: str) -> datetime:
        modified: datetime = super().get_modified_time(name)
        return modified
