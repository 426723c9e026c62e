"""Self-signed certificates for 127.0.0.1, made with the openssl program."""

import shutil
import subprocess

import pytest


def openssl(words):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl on the PATH")
    subprocess.run(["openssl", *words.split()], check=True, capture_output=True)


def certificate(name="server", key="ec -pkeyopt ec_paramgen_curve:P-256"):
    """Writes NAME.crt and NAME.key in the working folder."""
    subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    openssl(f"req -x509 -nodes -days 2 -newkey {key} {subject} -out {name}.crt -keyout {name}.key")
    return f"{name}.crt", f"{name}.key"
