"""Prints each version of each object under the given API paths: a line of the resource's name, a space and the event.

It outlasts the API server. Where a watch cannot resume, a new list says what changed meanwhile.
"""

import contextlib
import http.client
import json
import os
import ssl
import sys
import threading
import time
import urllib.request
from typing import Any

TLS = ssl.create_default_context(cafile=os.environ["CA_FILE"])
printing = threading.Lock()


def get(path: str) -> http.client.HTTPResponse:
    headers = {"Authorization": "Bearer " + os.environ["TOKEN"]}
    return urllib.request.urlopen(urllib.request.Request(os.environ["SERVER"] + path, headers=headers), context=TLS)


def follow(path: str) -> None:
    known: dict[str, Any] = {}

    def tell(change: str, item: Any) -> None:
        item["metadata"].pop("managedFields", None)
        known[item["metadata"]["uid"]] = item
        if change == "DELETED":
            del known[item["metadata"]["uid"]]
        with printing:
            print(path.rpartition("/")[2], json.dumps({"type": change, "object": item}), flush=True)

    while True:
        with contextlib.suppress(OSError, http.client.HTTPException, json.JSONDecodeError):
            with get(path) as reply:
                listing = json.load(reply)
            for uid in known.keys() - {item["metadata"]["uid"] for item in listing["items"]}:
                tell("DELETED", known[uid])
            for item in listing["items"]:
                tell("LISTED", item)
            with get(f"{path}?watch=1&resourceVersion={listing['metadata']['resourceVersion']}") as stream:
                for event in map(json.loads, stream):
                    if event["type"] != "ERROR":
                        tell(event["type"], event["object"])
        time.sleep(0.25)


for watched in sys.argv[1:]:
    threading.Thread(target=follow, args=(watched,)).start()
