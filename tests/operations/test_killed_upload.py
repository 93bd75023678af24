"""A server that is killed leaves no upload behind in clear text."""

import os
import signal
import socket
import sys

import pytest

from tests.operations.sites import web_site


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere, retention deletes the file.")
def test_an_upload_that_is_cut_by_kill_9_leaves_no_file(tmp_path):
    with web_site(tmp_path) as site, socket.create_connection(site.address.split(":")) as client:
        head = [
            "POST /api/v1/plans HTTP/1.1",
            f"Host: {site.address}",
            f"Authorization: Bearer {site.tokens['ci']}",
            "Content-Type: multipart/form-data; boundary=edge",
            "Content-Length: 900000000",
            "",
            "--edge",
            'Content-Disposition: form-data; name="plan_json"; filename="plan.json"',
            "",
        ]
        # More than the sockets can buffer, so the server has written most of it.
        client.sendall("\r\n".join([*head, "CANARY" * 2**23]).encode())
        os.killpg(site.processes[0].pid, signal.SIGKILL)

        assert list((site.data / "uploads").iterdir()) == []
