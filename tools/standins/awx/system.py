"""The settings and the licence of the installation."""

import base64
import binascii

from awx.encryption import masked
from awx.fields import FLAG, INTEGER, MAPPING, TEXT, BadValue, Field, choice, default
from awx.refusal import Refusal
from messages import Json


def to_list(value: object) -> list:
    if not isinstance(value, list):
        raise BadValue(f'Expected a list of items but got type "{type(value).__name__}".')
    return value


LIST = Field(to_list, [])
SECRET_SETTINGS = {
    "AUTH_LDAP_BIND_PASSWORD",
    "LOG_AGGREGATOR_PASSWORD",
    "REDHAT_PASSWORD",
    "SOCIAL_AUTH_GITHUB_SECRET",
    "SUBSCRIPTIONS_PASSWORD",
}
# A sample of the real ones, with each type of value.
SETTINGS = {
    **dict.fromkeys(SECRET_SETTINGS, TEXT),
    **dict.fromkeys(("AUTH_LDAP_BIND_DN", "AUTH_LDAP_SERVER_URI", "CUSTOM_LOGIN_INFO", "REDHAT_USERNAME"), TEXT),
    **dict.fromkeys(("LOG_AGGREGATOR_HOST", "LOG_AGGREGATOR_USERNAME", "SOCIAL_AUTH_GITHUB_KEY"), TEXT),
    **dict.fromkeys(("ACTIVITY_STREAM_ENABLED", "AUTH_BASIC_ENABLED", "AWX_ROLES_ENABLED"), default(FLAG, True)),
    **dict.fromkeys(("MANAGE_ORGANIZATION_AUTH", "ORG_ADMINS_CAN_SEE_ALL_USERS"), default(FLAG, True)),
    **dict.fromkeys(("GALAXY_IGNORE_CERTS", "INSIGHTS_TRACKING_STATE", "LOG_AGGREGATOR_ENABLED"), FLAG),
    **dict.fromkeys(("DEFAULT_JOB_TIMEOUT", "DEFAULT_PROJECT_UPDATE_TIMEOUT"), INTEGER),
    **dict.fromkeys(("AUTH_LDAP_ORGANIZATION_MAP", "AUTH_LDAP_USER_ATTR_MAP", "AWX_TASK_ENV"), MAPPING),
    **dict.fromkeys(("AD_HOC_COMMANDS", "AWX_ISOLATION_SHOW_PATHS", "PROXY_IP_ALLOWED_LIST"), LIST),
    "ALLOW_JINJA_IN_EXTRA_VARS": choice("template", "always", "never"),
    "AWX_ISOLATION_BASE_PATH": default(TEXT, "/tmp"),
    "MAX_FORKS": default(INTEGER, 200),
    "REMOTE_HOST_HEADERS": default(LIST, ["REMOTE_ADDR", "REMOTE_HOST"]),
    "SCHEDULE_MAX_JOBS": default(INTEGER, 10),
    "SESSION_COOKIE_AGE": default(INTEGER, 1800),
    "TOWER_URL_BASE": default(TEXT, "https://towerhost"),
}
VERSION = "24.6.1"


class System:
    def __init__(self) -> None:
        self.settings = {name: field.default for name, field in SETTINGS.items()}
        self.license: Json = {}
        self.license_source: Json = {}

    def show_settings(self) -> Json:
        return masked(self.settings, SECRET_SETTINGS)

    def change_settings(self, body: Json) -> Json:
        changes = {}
        for name in body.keys() & SETTINGS.keys():
            try:
                if not (name in SECRET_SETTINGS and body[name] == "$encrypted$"):
                    changes[name] = SETTINGS[name].take(body[name])
            except ValueError as error:
                raise Refusal(400, {name: [str(error)]}) from error
        self.settings.update(changes)
        return self.show_settings()

    def config(self) -> Json:
        return {"version": VERSION, "time_zone": "UTC", "license_info": self.license}

    def install_manifest(self, body: Json) -> Json:
        try:
            is_zip = base64.b64decode(str(body.get("manifest", ""))).startswith(b"PK")
        except (binascii.Error, ValueError):
            is_zip = False
        if not is_zip:
            raise Refusal(400, {"error": "Invalid manifest: a subscription manifest zip file is required."})
        return self.install({"manifest": body["manifest"]})

    def attach(self, body: Json) -> Json:
        if not body.get("pool_id"):
            raise Refusal(400, {"error": "No subscription pool ID provided."})
        return self.install({"pool_id": body["pool_id"]})

    def install(self, source: Json) -> Json:
        self.license_source = source
        self.license = {"license_type": "enterprise", "valid_key": True, "trial": False, "instance_count": 100}
        self.license["pool_id"] = source.get("pool_id")
        return self.license

    def remove_license(self) -> None:
        self.license, self.license_source = {}, {}
