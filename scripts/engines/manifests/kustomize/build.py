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
from gate import Gate, unseen_refusal
from mask import REDACTED, Mask

MIB = 1024 * 1024
LARGEST_OUTPUT = 16 * MIB
LARGEST_COMPRESSED = 4 * MIB  # in base64 it stays well under the 10 MiB at which a kubelet starts a new log
LONGEST_WORDS, MOST_MASKED = 3000, 64 * 1024
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
CONFIGURATION_FIELDS = ("generators", "transformers", "validators")  # their files may name more files
FOLDER_FIELDS = ("resources", "bases", "components")
FILE_FIELDS = ("crds", "configurations", "patches", "patchesStrategicMerge", "path", "paths", "files", "envs", "env")
PATH_FIELDS = CONFIGURATION_FIELDS + FOLDER_FIELDS + FILE_FIELDS
# A value that may also be a word of the message. Hiding it everywhere would garble that, and give the value away.
ORDINARY = re.compile(r".{0,7}|[a-z]{8,11}", re.DOTALL)
BYTE_LIST = re.compile(rb"\b(?:(?:0x[0-9a-f]{1,2}|\d{1,3}),? ){2,}(?:0x[0-9a-f]{1,2}|\d{1,3})\b")  # as Go prints bytes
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


def keyed(data: Any) -> "Iterator[tuple[str, str]]":
    for key, value in data.items() if isinstance(data, dict) else [("", data)]:
        yield from ((key, text) for text in texts(value))


def generated_values(generator: Any, folder: Path) -> "Iterator[tuple[str, str]]":
    pairs = list(texts(generator.get("literals")))
    for name in texts([generator.get("envs"), generator.get("env")]):
        pairs += [line for line in read(folder / name).splitlines() if not line.lstrip().startswith("#")]
    for pair in pairs:
        key, value = pair.split("=", 1) if "=" in pair else ("", pair)
        yield key.strip(), value.strip("\"'")
    for name in texts(generator.get("files")):
        yield Path(name.split("=", 1)[0]).name, read(folder / name.split("=", 1)[-1])


def secret_values(node: Any, folder: Path) -> "Iterator[tuple[str, str]]":
    """In a file's text or a part of it: the data of Secrets, also in an inline patch, and what generators put there."""
    if isinstance(node, str) and re.search(r"\bkind\W+Secret\b|secretGenerator|stringData", node) and ":" in node:
        with contextlib.suppress(yaml.YAMLError, RecursionError):
            for document in yaml.load_all(node, yaml.BaseLoader):
                yield from [] if isinstance(document, str) else secret_values(document, folder)
    elif isinstance(node, list):
        for item in node:
            yield from secret_values(item, folder)
    elif isinstance(node, dict):
        yield from keyed(node.get("stringData"))
        yield from keyed(node.get("data") if node.get("kind") == "Secret" else None)
        if str(node.get("path")).startswith(("/stringData", "/data")):  # an operation of a JSON patch
            yield from keyed(node["value"] if isinstance(node.get("value"), dict) else {"value": node.get("value")})
        for generator in node.get("secretGenerator") or []:
            yield from generated_values(generator, folder) if isinstance(generator, dict) else []
        yield from secret_values(list(node.values()), folder)


def read(path: Path) -> str:
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        if Path.cwd() in path.resolve().parents and path.stat().st_size <= MIB:
            return path.read_text("utf-8-sig", "replace")
    return ""


def hide_after_key(words: bytes, key: str, value: str) -> bytes:
    """As in key=value, in YAML, in JSON and in Go's map[key:value], each of which may be quoted again."""
    plain = value.encode(errors="replace")
    forms = b"|".join(re.escape(form) for form in (base64.b64encode(plain), plain.strip()))
    before = re.escape(key.encode(errors="replace")) + rb"""[\\"' ]*[:=](?:\\n|[\\"'\s|>-])*"""
    return re.sub(b"(%b)(?:%b)" % (before, forms), rb"\1" + REDACTED, words)


def presentable(words: bytes) -> str:
    """Kustomize quotes the patch, the object or the line that it rejects, and that may be a Secret's."""
    pairs = {("", os.environ.get("GIT_PAT", ""))}
    for path in Path.cwd().rglob("*"):  # a patch may have any name
        pairs.update(secret_values(read(path), path.parent))
    words = re.sub(rb"(invalid utf8 bytes ?: [\w.-]*=?).*", rb"\1" + REDACTED, words)[-MOST_MASKED:]
    words, distinctive = BYTE_LIST.sub(REDACTED, words), []
    for key, value in sorted(pairs, key=lambda pair: (-len(pair[1]), pair)):
        if not (key and ORDINARY.fullmatch(value)):
            distinctive.append(value.encode(errors="replace"))
        elif value.strip():
            words = hide_after_key(words, key, value)
    masked = Mask([value for value in distinctive if value]).apply(words)
    return re.sub(rb"://[^/@\s]+@", b"://<redacted>@", masked)[-LONGEST_WORDS:].decode(errors="ignore").strip()


def references(node: Any, field: str = "") -> "Iterator[tuple[str, str]]":
    """The paths and URLs in a kustomization or in a transformer's configuration, each with its field."""
    if isinstance(node, dict):
        for key, child in node.items():
            yield from references(child, key)
    elif isinstance(node, list):
        for child in node:
            yield from references(child, field)
    elif isinstance(node, str) and field in PATH_FIELDS:
        yield field, node.split("=", 1)[-1] if field == "files" else node


def remote_references(folder: Path) -> "Iterator[str]":
    """The URLs that a build of the folder comes to in the checkout."""
    files = [folder.resolve() / name for name in KUSTOMIZATIONS]
    seen = set(files)
    for path in files:
        with contextlib.suppress(yaml.YAMLError, RecursionError):  # Kustomize has better words for it
            for field, name in references(list(yaml.load_all(read(path), yaml.BaseLoader))):
                if re.match(r"(?i)https?://", name):
                    yield name
                    continue
                target = Path(os.path.realpath(path.parent / name.replace("\0", "")))
                found = [target / each for each in KUSTOMIZATIONS] + ([target] if field in CONFIGURATION_FIELDS else [])
                files += [each for each in found if each not in seen]
                seen.update(found)


def build(folder: Path) -> bytes:
    gate = Gate(os.environ["DEPLOYER_GIT_HOSTS"].split())
    for url in remote_references(folder):
        if refusal := unseen_refusal(gate.globs, url):
            fail("barred", refusal)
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
