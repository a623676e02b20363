"""What the controller leaves to the gateway of AAP 2.5."""

from awx.refusal import forbidden
from awx.store import Store
from messages import Json

SHARED_FIELDS = {
    "organization": ("name", "description"),
    "team": ("name", "description", "organization"),
    "user": ("username", "first_name", "last_name", "email", "password", "is_superuser"),
}


def refuse(store: Store, action: str) -> None:
    if not store.settings["local_resource_management"]:
        raise forbidden(f"{action} must be done via the platform ingress.")


def check_existence(store: Store, type: str) -> None:
    if type in SHARED_FIELDS:
        refuse(store, "Creation or deletion of this resource")


def check_change(store: Store, item: Json, old: Json) -> None:
    if any(item[name] != old[name] for name in SHARED_FIELDS.get(item["type"], ())):
        refuse(store, "A change to this field")
