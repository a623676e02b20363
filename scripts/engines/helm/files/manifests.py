"""Reads a manifest as Helm does, and withholds objects from it. Helm deletes what a revision's manifest lists, so an
object that is to stay is turned into a comment, from which the manifest can be made whole even after a crash."""

import functools
import json
import os
import re
import subprocess
from collections.abc import Callable

from tool import Failure

SEPARATOR = re.compile(r"^---[ \t]*(?:#.*)?\r?\n", re.MULTILINE)
WITHHELD = "# techzone.ibm.com/withheld: "
START = {"apiVersion": "techzone.ibm.com/v1", "kind": "StartOfDocument", "metadata": {}}


@functools.cache
def parse(manifest: str, strict: bool) -> list[tuple[str, list[dict]]]:
    """The text of each document, with its named objects. kubectl has Helm's YAML reader, and here asks no server."""
    texts, found = SEPARATOR.split(manifest), []
    result = subprocess.run(
        ["kubectl", "patch", "--local", "--type=merge", "--patch={}", "--output=json", "--filename=-"],
        input="".join(f"---\n{json.dumps(START)}\n---\n{text}\n" for text in texts),
        env={"PATH": os.environ["PATH"], "KUBECONFIG": os.devnull},
        capture_output=True,
        check=False,
        encoding="utf-8",
        errors="replace",
    )
    if result.returncode and (strict or not result.stderr.startswith("error")):
        raise Failure("config", f"kubectl cannot read a manifest: {result.stderr or result.returncode}")
    for item in map(json.loads, re.findall(r"^\{$.*?^\}$", result.stdout, re.MULTILINE | re.DOTALL)):
        if item == START:
            found.append([])
        elif (item.get("metadata") or {}).get("name") and item.get("apiVersion"):
            found[-1].append(item)
    return list(zip(texts, found, strict=True))


def documents(manifest: str, strict: bool = True) -> list[dict]:
    return [item for _, items in parse(manifest, strict) for item in items] if manifest else []


def of_hooks(hooks: list[dict]) -> list[dict]:
    """Helm stores a hook that it cannot read, and fails only when that is to run."""
    return documents("\n---\n".join(hook["manifest"] for hook in hooks), strict=False)


def replaced(text: str | None, items: list[dict]) -> str:
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, ensure_ascii=False)
    return f"{WITHHELD}{json.dumps(text)}\n{listing if items else ''}\n"


def edited(manifest: str, withhold: Callable[[dict], bool], add: list[dict]) -> str:
    """A document may be a List, of which only some items are withheld."""
    texts = [
        replaced(text, [item for item in items if not withhold(item)]) if any(map(withhold, items)) else text
        for text, items in parse(manifest, True)
    ]
    return "---\n".join(texts) + ("\n---\n" + replaced(None, add) if add else "")


def whole(manifest: str) -> str:
    """Undoes `edited`."""
    texts = [
        json.loads(text.removeprefix(WITHHELD).partition("\n")[0]) if text.startswith(WITHHELD) else text
        for text in SEPARATOR.split(manifest.partition(f"\n---\n{WITHHELD}null\n")[0])
    ]
    return "---\n".join(texts) if WITHHELD in manifest else manifest
