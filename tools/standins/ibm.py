"""IBM Cloud IAM's token endpoint and the read calls of Secrets Manager v2, on one port."""

import re
import secrets
import time
import uuid
from http import HTTPStatus
from urllib.parse import parse_qsl, unquote

from messages import Json, Reply, Request, StandIn, json_reply

API_KEY_GRANT = "urn:ibm:params:oauth:grant-type:apikey"
STATES = {0: "pre_activation", 1: "active", 2: "suspended", 3: "deactivated", 5: "destroyed"}
DESTROYED = 5
VALUE_FIELDS = {"payload", "data", "username", "password"}
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def iam_error(status: int, code: str, message: str) -> Reply:
    return json_reply(status, {"errorCode": code, "errorMessage": message, "context": {"requestId": uuid.uuid4().hex}})


class Ibm(StandIn):
    def __init__(self, api_key: str, payloads: dict[str, str]) -> None:
        super().__init__(api_key=api_key, token_lifetime=3600, forbidden=[])
        self.expiry_by_token: dict[str, float] = {}
        self.versions_by_id: dict[str, list[Json]] = {}
        self.actions = {
            "put-secret": self.put_secret,
            "delete-secret": self.delete_secret,
            "revoke-tokens": self.expiry_by_token.clear,
        }
        for secret_id, payload in payloads.items():
            self.put_secret(secret_id, payload=payload)

    def put_secret(self, id: str, state: int = 1, **fields: object) -> str:
        """Stores a new version, and returns the version's id. `fields` appear in the reply as given."""
        if state not in STATES:
            raise ValueError(f"state must be one of {list(STATES)}")
        earlier = self.versions_by_id.get(id, [])
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        secret = {
            "id": id,
            "crn": f"crn:v1:bluemix:public:secrets-manager:us-south:a/account:instance:secret:{id}",
            "name": id,
            "secret_type": "arbitrary",
            "secret_group_id": "default",
            "created_by": "iam-ServiceId-stand-in",
            "created_at": earlier[0]["secret"]["created_at"] if earlier else now,
            "updated_at": now,
            "versions_total": len(earlier) + 1,
            "state": state,
            "state_description": STATES[state],
            **{name: value for name, value in fields.items() if state != DESTROYED or name not in VALUE_FIELDS},
        }
        version_id = str(uuid.uuid4())
        self.versions_by_id[id] = [*earlier, {"id": version_id, "secret": secret}]
        return version_id

    def delete_secret(self, id: str) -> None:
        self.versions_by_id.pop(id, None)

    def error(self, status: int, message: str) -> Reply:
        code = next((known.name.lower() for known in HTTPStatus if known == status), "error")
        errors = [{"code": code, "message": message}]
        return json_reply(status, {"errors": errors, "status_code": status, "trace": str(uuid.uuid4())})

    def handle(self, request: Request) -> Reply:
        match request.method, [unquote(segment) for segment in request.path.split("/")[1:]]:
            case "POST", ["identity", "token"]:
                return self.issue_token(request)
            case "GET", ["api", "v2", *_] if not self.is_authenticated(request):
                return self.error(401, "The access token is missing, expired or not valid")
            case "GET", ["api", "v2", "secrets", secret_id]:
                return self.read(secret_id)
            case "GET", ["api", "v2", "secrets", secret_id, "versions", version_id]:
                return self.read(secret_id, version_id)
            case "GET", ["api", "v2", "secret_groups", group, "secret_types", secret_type, "secrets", name]:
                return self.read_by_name(group, secret_type, name)
        return self.error(404, "Not found")

    def issue_token(self, request: Request) -> Reply:
        is_form = request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded")
        form = dict(parse_qsl(request.body.decode(errors="replace"))) if is_form else {}
        if form.get("grant_type") != API_KEY_GRANT or "apikey" not in form:
            return iam_error(400, "BXNIM0109E", "Property missing or empty.")
        if form["apikey"] != self.settings["api_key"]:
            return iam_error(400, "BXNIM0415E", "Provided API key could not be found.")
        token, lifetime = f"iam-{secrets.token_urlsafe(32)}", self.settings["token_lifetime"]
        expiry = self.expiry_by_token[token] = time.time() + lifetime
        return json_reply(
            200,
            {
                "access_token": token,
                "refresh_token": "not_supported",
                "token_type": "Bearer",
                "expires_in": lifetime,
                "expiration": int(expiry),
                "scope": "ibm openid",
            },
        )

    def is_authenticated(self, request: Request) -> bool:
        credentials = request.credentials() or {}
        return credentials.get("scheme") == "Bearer" and time.time() < self.expiry_by_token.get(credentials["token"], 0)

    def read(self, secret_id: str, version_id: str | None = None) -> Reply:
        if secret_id in self.settings["forbidden"]:
            return self.error(403, "You do not have access to this secret")
        versions = self.versions_by_id.get(secret_id)
        if not versions:
            if UUID.fullmatch(secret_id):
                return self.error(404, "Secret not found")
            return self.error(400, "The secret ID is not a valid UUID")
        if version_id is None:
            return json_reply(200, versions[-1]["secret"])
        for version in versions:
            if version["id"] == version_id:
                return json_reply(200, {**version["secret"], "id": version_id, "secret_id": secret_id})
        return self.error(404, "Secret version not found")

    def read_by_name(self, group: str, secret_type: str, name: str) -> Reply:
        for secret_id, versions in list(self.versions_by_id.items()):
            secret = versions[-1]["secret"]
            if (secret["secret_group_id"], secret["secret_type"], secret["name"]) == (group, secret_type, name):
                return self.read(secret_id)
        return self.error(404, "Secret not found")
