#!/usr/bin/env python3
"""lint-types.py REPORT FILE...: prints the Lua language server's findings in those files, and fails if it has any."""

import json
import sys
from pathlib import Path
from urllib.parse import unquote, urlparse


def main(report: str, *files: str) -> int:
    wanted = {Path(file).resolve(): file for file in files}
    found = False
    for uri, findings in sorted((json.loads(Path(report).read_text()) or {}).items()):
        file = wanted.get(Path(unquote(urlparse(uri).path)).resolve())
        for finding in findings if file else []:
            line = finding["range"]["start"]["line"] + 1
            print(f"{file}:{line}: {finding['message'].splitlines()[0]} [{finding.get('code')}]")
            found = True
    return int(found)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
