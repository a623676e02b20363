"""The front of the stand-in: discovery, authentication, and the paths that lead to no object."""

import json
import secrets
import threading
import uuid
from collections.abc import Callable
from functools import partial

from awx import builtin, listing
from awx.backstage import Backstage
from awx.kinds import KINDS
from awx.refusal import Refusal, not_allowed, not_found
from awx.routes import Route
from awx.store import Store
from awx.system import VERSION, System
from messages import Json, Reply, Request, StandIn, json_reply, text_reply


def body_of(request: Request) -> Json:
    if not request.body:
        return {}
    media_type = request.headers.get("content-type", "")
    if not media_type.startswith("application/json"):
        raise Refusal(415, {"detail": f'Unsupported media type "{media_type}" in request.'})
    try:
        body = json.loads(request.body)
    except ValueError as error:
        raise Refusal(400, {"detail": f"JSON parse error - {error}"}) from error
    if not isinstance(body, dict):
        raise Refusal(400, {"detail": "JSON parse error - not a JSON object"})
    return body


class Awx(StandIn):
    def __init__(self, token: str, password: str) -> None:
        super().__init__(
            token=token,
            gateway=False,  # serve under the prefix of Automation Platform 2.5
            local_resource_management=True,  # False gives the gateway's 403s for users, teams and organizations
            mount="",  # a path to serve under
            max_page_size=200,
            playbooks=False,  # those that a synced project has; False is any
            sync_status="successful",
            sync_seconds=0.2,  # for this and the next three, False means never
            deletion_seconds=0.2,
            cancel_seconds=0,
            job_seconds=False,
        )
        self.install_uuid = str(uuid.uuid4())
        self.lock = threading.Lock()
        self.store = Store(self.settings)
        self.system = System()
        self.users_by_token: dict[str, Json] = {}
        builtin.install(self.store, password)
        self.admin = self.store.all("users")[0]
        backstage = Backstage(self.store, self.system, self.dispatch)
        self.actions = {name: partial(self.as_admin, action) for name, action in backstage.actions().items()}

    def as_admin(self, action: Callable[..., object], /, **arguments: object) -> object:
        with self.lock:
            self.store.catch_up()
            self.store.user = self.admin
            try:
                return action(**arguments)
            except Refusal as refusal:
                raise ValueError(f"{refusal.status} {json.dumps(refusal.body)}") from refusal

    def error(self, status: int, message: str) -> Reply:
        return json_reply(status, {"detail": message})

    def handle(self, request: Request) -> Reply:
        if not request.path.endswith("/"):
            return text_reply(301, "", ("Location", request.target.replace(request.path, request.path + "/", 1)))
        with self.lock:
            self.store.catch_up()
            try:
                if description := self.describe(request.path):
                    return json_reply(200, description)
                if not request.path.startswith(self.store.prefix):
                    raise not_found()
                self.store.user = self.authenticate(request)
                return self.dispatch(request)
            except Refusal as refusal:
                return json_reply(refusal.status, refusal.body)

    def describe(self, path: str) -> Json | None:
        """The pages that need no credentials."""
        root, prefix = self.settings["mount"] + "/api/", self.store.prefix
        versions = {"description": "AWX REST API", "current_version": prefix, "available_versions": {"v2": prefix}}
        pages = {
            root: {"apis": {"gateway": f"{root}gateway/", "controller": f"{root}controller/"}},
            prefix.removesuffix("v2/"): versions,
            prefix: {endpoint: f"{prefix}{endpoint}/" for endpoint in KINDS},
            prefix + "ping/": {"version": VERSION, "ha": False, "install_uuid": self.install_uuid},
        }
        return pages.get(path)

    def authenticate(self, request: Request) -> Json:
        match request.credentials():
            case {"scheme": "Bearer", "token": token}:
                user = self.admin if token == self.settings["token"] else self.users_by_token.get(token)
            case {"scheme": "Basic", "user": name, "password": password} if self.system.settings["AUTH_BASIC_ENABLED"]:
                user = next(iter(self.store.all("users", username=name, password=password)), None)
            case _:
                raise Refusal(401, {"detail": "Authentication credentials were not provided."})
        if not user or user["id"] not in self.store.objects:
            raise Refusal(401, {"detail": "Invalid username/password or token."})
        return user

    def dispatch(self, request: Request) -> Reply:
        body, system = body_of(request), self.system
        match request.method, request.path.removeprefix(self.store.prefix).split("/")[:-1]:
            case "GET", ["me"]:
                return json_reply(200, listing.page(self.store, request, [self.store.user]))
            case "POST", ["tokens"]:
                token = secrets.token_urlsafe(22)
                self.users_by_token[token] = self.store.user
                return json_reply(201, {"type": "o_auth2_access_token", "token": token, "scope": body.get("scope")})
            case "GET", ["settings", "all"]:
                return json_reply(200, system.show_settings())
            case "PATCH", ["settings", "all"]:
                return json_reply(200, system.change_settings(body))
            case "GET", ["config"]:
                return json_reply(200, system.config())
            case "POST", ["config"]:
                return json_reply(200, system.install_manifest(body))
            case "POST", ["config", "attach"]:
                return json_reply(200, system.attach(body))
            case "DELETE", ["config"]:
                system.remove_license()
                return Reply(204)
            case method, ["me" | "tokens" | "config"] | ["settings", "all"] | ["config", "attach"]:
                raise not_allowed(method)
            case _, segments:
                return Route(self.store, request, body).follow(*segments)
