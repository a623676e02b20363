"""A private CA and the server certificates that it signs, made with the openssl command."""

import fcntl
import secrets
import ssl
import subprocess
import tempfile
from pathlib import Path

NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")


def make_certificate(stem: Path, name: str, extensions: list[str], *options: str) -> None:
    command = ["openssl", "req", "-x509", "-config", "/dev/null", *NEW_KEY, "-days", "365", "-subj", f"/CN={name}"]
    command += ["-keyout", f"{stem}.key", "-out", f"{stem}.crt", *options]
    for extension in extensions:
        command += ["-addext", extension]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise OSError(f"openssl could not make {stem}.crt: {result.stderr}")


def ensure_ca(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "ca.lock").open("w") as lock:  # stand-ins that share a CA may start together
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ca.crt").exists():
            extensions = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"]
            make_certificate(folder / "ca", f"stand-in CA {secrets.token_hex(4)}", extensions)


def server_context(ca_folder: Path, addresses: list[str]) -> ssl.SSLContext:
    """Signs with ca.crt and ca.key in `ca_folder`, which are made if absent."""
    ensure_ca(ca_folder)
    names = ",".join(["DNS:localhost", *(f"IP:{address}" for address in addresses)])
    extensions = [f"subjectAltName={names}", "basicConstraints=CA:FALSE", "extendedKeyUsage=serverAuth"]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as scratch:
        stem = Path(scratch, "server")
        make_certificate(stem, "stand-in", extensions, "-CA", f"{ca_folder}/ca.crt", "-CAkey", f"{ca_folder}/ca.key")
        context.load_cert_chain(f"{stem}.crt", f"{stem}.key")
    return context
