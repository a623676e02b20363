"""Builds a kustomization, and prints it so that only the operator can read it. The current folder is the checkout.

runtime/lua/secret_seal.c describes the encryption. The termination message has a failure, after a word for its cause.
"""

import base64
import contextlib
import hashlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote

import yaml
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from gate import Gate
from mask import Mask

MIB = 1024 * 1024
LARGEST_OUTPUT = 16 * MIB
LARGEST_COMPRESSED = 4 * MIB  # in base64 it stays well under the 10 MiB at which a kubelet starts a new log
LONGEST_WORDS, MOST_MASKED = 3000, 64 * 1024
INHERITED = ("PATH", "GIT_SSL_CAINFO", "SSL_CERT_FILE")


def fail(cause: str, words: str) -> NoReturn:
    print(words, file=sys.stderr)
    Path(os.environ.get("DEPLOYER_REPORT", "/dev/termination-log")).write_bytes(f"{cause} {words}".encode())
    sys.exit(1)


def environment(gate: Gate) -> "dict[str, str]":
    """Kustomize's. It lacks the token, since older versions copy variables into a generator's output."""
    home = Path(tempfile.mkdtemp())
    if token := os.environ.get("GIT_PAT"):  # Git's store gives it only to that one server
        login = f"{quote(os.environ.get('GIT_USERNAME') or 'x-oauth-basic', safe='')}:{quote(token, safe='')}"
        server = os.environ["DEPLOYER_GIT_SERVER"]
        (home / ".git-credentials").write_text(server.replace("://", f"://{login}@", 1) + "\n")
        (home / ".gitconfig").write_text("[credential]\nhelper = store\n")
    return {
        **{name: os.environ[name] for name in INHERITED if name in os.environ},
        **dict.fromkeys(("http_proxy", "https_proxy"), gate.url),
        "HOME": str(home),
        "TMPDIR": tempfile.mkdtemp(),
        "GIT_ALLOW_PROTOCOL": "http:https",  # no other goes through the gate
        "GIT_SSH_COMMAND": "false",  # Git LFS does not heed that list
        "GIT_TERMINAL_PROMPT": "0",
    }


def texts(node: Any) -> "Iterator[str]":
    if isinstance(node, str):
        yield node
    else:
        for child in node.values() if isinstance(node, dict) else node or []:
            yield from texts(child)


def generated_values(generator: Any, folder: Path) -> "Iterator[str]":
    pairs = list(texts(generator.get("literals")))
    for name in texts([generator.get("envs"), generator.get("env")]):
        pairs += read(folder / name).splitlines()
    yield from (pair.split("=", 1)[-1].strip("\"'") for pair in pairs)
    yield from (read(folder / name.split("=", 1)[-1]) for name in texts(generator.get("files")))


def secret_values(node: Any, folder: Path) -> "Iterator[str]":
    """In a file's text or a part of it: the data of Secrets, also in an inline patch, and what generators put there."""
    if isinstance(node, str) and re.search(r"\bkind\W+Secret\b|secretGenerator|stringData", node) and ":" in node:
        with contextlib.suppress(yaml.YAMLError, RecursionError):
            for document in yaml.load_all(node, yaml.BaseLoader):
                yield from [] if isinstance(document, str) else secret_values(document, folder)
    elif isinstance(node, list):
        for item in node:
            yield from secret_values(item, folder)
    elif isinstance(node, dict):
        yield from texts([node.get("stringData"), node.get("data") if node.get("kind") == "Secret" else None])
        if str(node.get("path")).startswith(("/stringData", "/data")):  # an operation of a JSON patch
            yield from texts(node.get("value"))
        for generator in node.get("secretGenerator") or []:
            yield from generated_values(generator, folder) if isinstance(generator, dict) else []
        yield from secret_values(list(node.values()), folder)


def read(path: Path) -> str:
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        if Path.cwd() in path.resolve().parents and path.stat().st_size <= MIB:
            return path.read_text("utf-8-sig", "replace")
    return ""


def presentable(words: bytes) -> str:
    """Kustomize quotes the patch or the object that it rejects, and that may be a Secret."""
    values = [os.environ.get("GIT_PAT", "")]
    for path in Path.cwd().rglob("*"):  # a patch may have any name
        values += secret_values(read(path), path.parent)
    masked = Mask([value.encode(errors="replace") for value in values if value]).apply(words[-MOST_MASKED:])
    return re.sub(rb"://[^/@\s]+@", b"://<redacted>@", masked)[-LONGEST_WORDS:].decode(errors="ignore").strip()


def build(folder: Path) -> bytes:
    gate = Gate(os.environ["DEPLOYER_GIT_HOSTS"].split())
    command = ["kubectl", "kustomize", "--load-restrictor=LoadRestrictionsRootOnly", str(folder)]
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, env=environment(gate), stdout=subprocess.PIPE, stderr=errors)
        output = process.stdout.read(LARGEST_OUTPUT + 1)
        if len(output) > LARGEST_OUTPUT:
            process.kill()
            fail("size", f"its output is larger than {LARGEST_OUTPUT // MIB} MiB.")
        if process.wait() != 0:
            errors.seek(0)
            words = presentable(errors.read()) or f"kubectl ended with status {process.returncode}."
            cause, refusal = gate.refusal or ("kustomize", "")
            fail(cause, f"{words}\n{refusal}".strip())
    return output


def seal(compressed: bytes, recipient: bytes) -> bytes:
    own = X25519PrivateKey.generate()
    sender = own.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)
    key = hashlib.sha256(own.exchange(X25519PublicKey.from_public_bytes(recipient)) + sender + recipient).digest()
    return sender + AESGCM(key).encrypt(bytes(12), compressed, None)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: os._exit(143))  # process 1 ignores a signal that it does not handle
    compressed = zlib.compress(build(Path.cwd() / os.environ["DEPLOYER_FOLDER"]))
    if len(compressed) > LARGEST_COMPRESSED:
        fail("size", f"its output is larger than {LARGEST_COMPRESSED // MIB} MiB when compressed.")
    sealed = seal(compressed, base64.b64decode(os.environ["DEPLOYER_PUBLIC_KEY"]))
    print("DEPLOYER_SEALED", base64.b64encode(sealed).decode())


if __name__ == "__main__":
    main()
