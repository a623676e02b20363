"""The control API that every stand-in serves under /_control/, and the request log behind it."""

import json
import re
import time

from faults import Faults
from messages import Json, Reply, Request, StandIn, json_reply

PREFIX = "/_control/"
LOGGED_BODY_BYTES = 256 * 1024


class Control:
    def __init__(self, standin: StandIn) -> None:
        self.standin = standin
        self.faults = Faults()
        self._log: list[Json] = []

    def record(self, request: Request, connection: int) -> Json:
        """Logs a request. The server fills in `status`, `stalled` and `cut` as the reply goes on."""
        entry = {
            "time": time.time(),
            "connection": connection,
            "method": request.method,
            "path": request.path,
            "query": request.query,
            "headers": request.headers,
            "credentials": request.credentials(),
            "proxy_credentials": request.credentials("proxy-authorization"),
            "body": request.body[:LOGGED_BODY_BYTES].decode(errors="replace"),
            "status": None,
            "stalled": False,
            "cut": False,
        }
        self._log.append(entry)
        return entry

    def handle(self, request: Request) -> Reply:
        try:
            arguments = json.loads(request.body or "{}") or {}
            return json_reply(200, self._dispatch(request.method, request.path.removeprefix(PREFIX), arguments))
        except (TypeError, ValueError, re.error) as error:
            return json_reply(400, {"error": str(error)})

    def _dispatch(self, method: str, name: str, arguments: Json) -> object:
        match method, name:
            case "GET", "requests":
                return list(self._log)
            case "GET", "stalls":
                return [entry for entry in list(self._log) if entry["stalled"]]
            case "GET", "hits":
                return self.faults.hits()
            case "DELETE", "requests":
                return self._log.clear()
            case "POST", "faults":
                return self.faults.add(arguments)
            case "DELETE", "faults":
                return self.faults.clear()
            case "PATCH", "settings":
                if unknown := set(arguments) - set(self.standin.settings):
                    raise ValueError(f"unknown settings: {', '.join(sorted(unknown))}")
                return self.standin.settings.update(arguments)
            case "POST", action if action in self.standin.actions:
                return self.standin.actions[action](**arguments)
        raise ValueError(f"there is no {method} {PREFIX}{name}")
