"""A certificate for a test's own server on loopback."""

import subprocess

from tests.programs import program


def self_signed(folder):
    """Returns the paths of the certificate and its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [program("openssl"), *request, *names, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    return certificate, key
