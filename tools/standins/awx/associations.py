"""Adding to and removing from the lists below an object, the holders of a role among them."""

from awx import gateway, objects
from awx.kinds import EDGES, KINDS, PROMPT_FLAGS, kind_of
from awx.refusal import Refusal
from awx.store import Store
from messages import Json


def refuse(message: str, key: str = "msg") -> Refusal:
    return Refusal(400, {key: message})


def reaches(store: Store, start: Json, goal: Json, associations: tuple[str, ...]) -> bool:
    below = (member for name in associations for member in store.members(start, name))
    return start is goal or any(reaches(store, member, goal, associations) for member in below)


def check_edge(store: Store, node: Json, edge: str, child: Json) -> None:
    if node["workflow_job_template"] != child["workflow_job_template"]:
        raise refuse("Nodes must be in the same workflow.", "Error")
    if any(child["id"] in node["_members"][other] for other in EDGES if other != edge):
        raise refuse("Relationship not allowed.", "Error")
    if reaches(store, child, node, EDGES):
        raise refuse("Cycle detected.", "Error")


def credential_slot(store: Store, credential: Json) -> str:
    """A job has one credential for each of these."""
    type = store.follow(credential, "credential_type")
    return f"Vault (id={credential['inputs'].get('vault_id', '')})" if type["kind"] == "vault" else type["name"]


def check_credential(store: Store, item: Json, credential: Json) -> None:
    slot = credential_slot(store, credential)
    if slot in (credential_slot(store, other) for other in store.members(item, "credentials")):
        raise refuse(f"Cannot assign multiple {slot} credentials.", "error")
    kind = store.follow(credential, "credential_type")["kind"]
    if kind not in ("ssh", "vault", "cloud", "net", "kubernetes"):
        raise refuse(f"Cannot assign a Credential of kind `{kind}`.", "error")


def belongs_to(store: Store, actor: Json, organization: Json) -> bool:
    if actor["type"] == "team":
        return actor["organization"] == organization["id"]
    return any(actor["id"] in store.role(organization, name)["_members"]["users"] for name in ("member", "admin"))


def check_grant(store: Store, role: Json, actor: Json) -> None:
    target = store.follow(role, "_on")
    if target["type"] in ("organization", "team") and role["_role"] in ("member", "admin"):
        if actor["type"] == "user":
            gateway.refuse(store, "A change of membership")
        elif target["type"] == "organization":
            raise refuse("You cannot assign an Organization participation role as a child role for a Team.")
    if target["type"] == "credential":
        organization = store.follow(target, "organization")
        if not belongs_to(store, actor, organization) if organization else actor["type"] == "team":
            raise refuse(f"You cannot grant credential access to a {actor['type']} not in its organization")


def check(store: Store, item: Json, association: str, member: Json) -> None:
    if item["type"] == "role":
        check_grant(store, item, member)
    elif association in EDGES:
        check_edge(store, item, association, member)
    elif "extra_data" in item and not store.follow(item, "unified_job_template").get(PROMPT_FLAGS[association]):
        raise refuse(f"Related template is not configured to accept {association} on launch.")
    elif association == "credentials":
        check_credential(store, item, member)
    elif association == "galaxy_credentials" and store.follow(member, "credential_type")["kind"] != "galaxy":
        raise refuse("Credential must be a Galaxy credential.")
    elif association == "input_inventories" and item["kind"] != "constructed":
        raise refuse("Only a constructed inventory has input inventories.")
    elif item["type"] == "group" and item["inventory"] != member["inventory"]:
        raise refuse("The group and its member must be in the same inventory.")
    elif association == "children" and reaches(store, member, item, ("children",)):
        raise refuse("Cyclical Group association.", "error")


def named_member(store: Store, endpoint: str, body: Json) -> Json:
    if type(body.get("id")) is not int:
        raise refuse('"id" field must be an integer.')
    if member := store.find(endpoint, body["id"]):
        return member
    raise Refusal(400, {"detail": f"{KINDS[endpoint].type} matching query does not exist."})


def apply(store: Store, item: Json, association: str, member: Json, body: Json) -> None:
    ids = item["_members"][association]
    if "disassociate" in body:  # whatever its value
        if member["id"] in ids:
            ids.remove(member["id"])
        if association == "labels":
            store.drop_unused_labels([member["id"]])
    elif member["id"] not in ids:
        check(store, item, association, member)
        ids.append(member["id"])


def post(store: Store, item: Json, association: str, body: Json) -> Json | None:
    """Returns the member if the request made it."""
    endpoint = kind_of(item).associations[association]
    if "id" in body or "disassociate" in body:
        apply(store, item, association, named_member(store, endpoint, body), body)
        return None
    inherited = {name: item[name] for name in ("inventory", "workflow_job_template") if name in kind_of(item).key}
    member = objects.create(store, KINDS[endpoint].type, {**body, **inherited})
    try:
        apply(store, item, association, member, body)
    except Refusal:
        store.remove(member)
        raise
    return member
