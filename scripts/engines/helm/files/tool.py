"""The plan that the operator wrote, and how to call helm and to fail."""

import json
import re
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

FILES, SCRATCH, WORKSPACE = Path("/deployer"), Path("/scratch"), Path("/workspace")
PLAN = json.loads((FILES / "plan.json").read_bytes())
NAME, NAMESPACE = PLAN["release"]["name"], PLAN["release"]["namespace"]
TITLE = f"Helm release {NAMESPACE}/{NAME}"


class Failure(Exception):
    """Ends the run. explain.lua lists the stages."""

    def __init__(self, stage: str, message: str, output: str = "") -> None:
        super().__init__(message)
        self.stage, self.message, self.output = stage, message, output


def input_file(name: str) -> Path:
    return (SCRATCH if name.startswith("secrets/") else FILES) / name


def helm(*arguments: str, stdin: str = "", meanwhile: Callable[[], None] = lambda: None) -> str:
    """Gives the output. Nothing is printed here, since Helm may quote a Secret that the chart made."""
    began, pipe = time.monotonic(), subprocess.PIPE
    command = ["helm", "--namespace=" + NAMESPACE, *arguments]
    child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, encoding="utf-8", errors="replace")
    before = signal.signal(signal.SIGTERM, lambda *_: child.terminate())  # Helm then records that it has failed
    while True:
        try:
            output, errors = child.communicate(stdin, timeout=min(0.5 + (time.monotonic() - began) / 30, 10))
            break
        except subprocess.TimeoutExpired:
            stdin = None
            meanwhile()
    signal.signal(signal.SIGTERM, before)
    if child.returncode:
        found = re.search(r"^Error: (.*)", errors, re.MULTILINE | re.DOTALL)
        raise Failure("helm", found[1] if found else f"helm ended with code {child.returncode}.", errors)
    return output
