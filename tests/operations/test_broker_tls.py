"""With `rediss://`, Celery verifies the broker's certificate."""

import os
import subprocess
import sys

import pytest

from tests.certificates import self_signed
from tests.installation import free_port
from tests.services import Redis

CONNECT = "from reviewer.celery import app; app.connection().connect()"


class TlsRedis(Redis):
    def __init__(self, folder):
        super().__init__()
        self.tls_port, (self.certificate, self.key) = free_port(), self_signed(folder)

    def command(self):
        files = ["--tls-cert-file", str(self.certificate), "--tls-key-file", str(self.key)]
        return [*super().command(), "--tls-port", str(self.tls_port), "--tls-auth-clients", "no", *files]


@pytest.mark.slow
def test_an_unknown_certificate_is_refused_until_its_authority_is_named(tmp_path):
    def connect(url):
        env = {name: value for name, value in os.environ.items() if not name.startswith(("DJANGO_", "REVIEWER_"))}
        env |= {"REVIEWER_DATA_DIR": str(tmp_path / "data"), "REVIEWER_REDIS_URL": url}
        return subprocess.run([sys.executable, "-c", CONNECT], env=env, capture_output=True, text=True)

    with TlsRedis(tmp_path) as redis:
        url = f"rediss://127.0.0.1:{redis.tls_port}/0"
        assert "CERTIFICATE_VERIFY_FAILED" in connect(url).stderr
        trusted = connect(f"{url}?ssl_ca_certs={redis.certificate}")
        assert trusted.returncode == 0, trusted.stderr
