"""Prints the mounted valuesFrom Secrets as extra vars that Ansible will not evaluate."""

import json
from pathlib import Path

FILES = Path("/deployer")


def read(path: Path) -> str:
    return path.read_bytes().decode("utf-8", errors="replace")


names = json.loads(read(FILES / "secret-names.json"))
values = {name: {"__ansible_unsafe": read(FILES / "secrets" / str(n))} for n, name in enumerate(names, start=1)}
print(json.dumps(values))
