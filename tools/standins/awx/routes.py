"""The paths below the prefix that lead to objects."""

from awx import associations, jobs, launch, listing, objects, surveys, views
from awx.kinds import KINDS, UNIONS, kind_of
from awx.refusal import not_allowed, not_found
from awx.store import Store
from messages import Json, Reply, Request, json_reply

# (type of parent, sub-endpoint) -> the endpoint of its children, and their field that names the parent
CHILDREN = {
    **{
        ("organization", endpoint): (endpoint, "organization")
        for endpoint, kind in KINDS.items()
        if "organization" in kind.key
    },
    **{("inventory", endpoint): (endpoint, "inventory") for endpoint in ("hosts", "groups", "inventory_sources")},
    **{
        (type, "schedules"): ("schedules", "unified_job_template")
        for type in ("project", "inventory_source", "job_template", "workflow_job_template")
    },
    ("credential", "input_sources"): ("credential_input_sources", "target_credential"),
    ("project", "project_updates"): ("project_updates", "project"),
    ("job_template", "jobs"): ("jobs", "job_template"),
    ("job_template", "slice_workflow_jobs"): ("workflow_jobs", "job_template"),
    ("workflow_job_template", "workflow_jobs"): ("workflow_jobs", "workflow_job_template"),
    ("workflow_job_template", "workflow_nodes"): ("workflow_job_template_nodes", "workflow_job_template"),
    ("workflow_job", "workflow_nodes"): ("workflow_job_nodes", "workflow_job"),
}
# Lists of users that are the holders of a role.
ROLE_LISTS = {("organization", "users"): "member", ("organization", "admins"): "admin", ("team", "users"): "member"}


class Route:
    """One request."""

    def __init__(self, store: Store, request: Request, body: Json) -> None:
        self.store = store
        self.request = request
        self.method = request.method
        self.body = body

    def follow(self, endpoint: str, *rest: str) -> Reply:
        if endpoint in UNIONS and not rest and self.method == "GET":
            return self.page(self.store.all(endpoint))
        if endpoint not in KINDS or len(rest) > 2:
            raise not_found()
        if not rest:
            return self.collection(endpoint, {})
        item = listing.locate(self.store, endpoint, rest[0])
        return self.below(item, rest[1]) if len(rest) == 2 else self.single(item)

    def page(self, items: list[Json]) -> Reply:
        return json_reply(200, listing.page(self.store, self.request, items))

    def show(self, item: Json, status: int = 200, **more: object) -> Reply:
        return json_reply(status, {**views.detail(self.store, item), **more})

    def collection(self, endpoint: str, scope: Json) -> Reply:
        if self.method == "GET":
            return self.page(self.store.all(endpoint, **scope))
        if self.method == "OPTIONS":
            fields = {name: {} for name in KINDS[endpoint].fields}
            return json_reply(200, {"actions": {"GET": {"id": {}, "type": {}, **fields}, "POST": fields}})
        if self.method == "POST" and KINDS[endpoint].key:
            return self.show(objects.create(self.store, KINDS[endpoint].type, {**self.body, **scope}), 201)
        raise not_allowed(self.method)

    def single(self, item: Json) -> Reply:
        if self.method == "GET":
            return self.show(item)
        if self.method in ("PATCH", "PUT") and kind_of(item).fields:
            return self.show(objects.update(self.store, item, self.body))
        if self.method == "DELETE" and item["type"] not in ("role", "label"):
            return Reply(objects.delete(self.store, item))
        raise not_allowed(self.method)

    def below(self, item: Json, name: str) -> Reply:
        if name in kind_of(item).associations:
            return self.association(item, name)
        if role := ROLE_LISTS.get((item["type"], name)):
            return self.association(self.store.role(item, role), "users")
        if children := CHILDREN.get((item["type"], name)):
            return self.collection(children[0], {children[1]: item["id"]})
        if name == "object_roles" and item["_roles"] and self.method == "GET":
            return self.page(self.store.all("roles", _on=item["id"]))
        if name in views.ACTIONS.get(item["type"], ()):
            return self.action(item, name)
        raise not_found()

    def association(self, item: Json, name: str) -> Reply:
        if self.method == "GET":
            return self.page(self.store.members(item, name))
        if self.method != "POST":
            raise not_allowed(self.method)
        created = associations.post(self.store, item, name, self.body)
        return self.show(created, 201) if created else Reply(204)

    def action(self, item: Json, name: str) -> Reply:
        store, body = self.store, self.body
        match self.method, name:
            case "GET", "roles":
                return self.page([role for role in store.all("roles") if holds(item, role)])
            case "POST", "roles":
                associations.apply(
                    store, associations.named_member(store, "roles", body), f"{item['type']}s", item, body
                )
                return Reply(204)
            case "POST", "copy":
                return self.show(objects.copy(store, item, body), 201)
            case "GET", "playbooks":
                return json_reply(200, store.settings["playbooks"] or [])
            case "POST", "update" if item.get("scm_type") or item.get("source"):
                update = jobs.start_update(store, item)
                return self.show(update, 202, **{update["type"]: update["id"]})
            case "GET", "survey_spec":
                return json_reply(200, surveys.show(item))
            case "POST", "survey_spec":
                surveys.save(item, body)
                return Reply(200)
            case "DELETE", "survey_spec":
                item.pop("_survey", None)
                return Reply(200)
            case "POST", "create_approval_template":
                return self.show(self.make_approval(item), 201)
            case "GET", "launch":
                return json_reply(200, launch.requirements(store, item))
            case "POST", "launch":
                return json_reply(201, launch.launch(store, item, body))
            case "GET", "stdout":
                return jobs.stdout(item, self.request.query)
            case "GET", "cancel":
                return json_reply(200, {"can_cancel": item["status"] in jobs.ACTIVE})
            case "POST", "cancel":
                jobs.cancel(store, item)
                return Reply(202)
        raise not_allowed(self.method)

    def make_approval(self, node: Json) -> Json:
        approval = objects.create(self.store, "workflow_approval_template", self.body)
        earlier = self.store.follow(node, "unified_job_template")
        node["unified_job_template"] = approval["id"]
        if earlier.get("type") == approval["type"]:
            self.store.remove(earlier)
        return approval


def holds(actor: Json, role: Json) -> bool:
    return actor["id"] in role["_members"][f"{actor['type']}s"]
