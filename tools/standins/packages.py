"""OLM's package server, to stand behind an APIService: get and list only, with one item for each catalog."""

from messages import Json, Reply, Request, StandIn, json_reply

GROUP_VERSION = "packages.operators.coreos.com/v1"
GLOBAL_NAMESPACE = "olm"
RESOURCE = {
    "name": "packagemanifests",
    "singularName": "packagemanifest",
    "kind": "PackageManifest",
    "namespaced": True,
    "verbs": ["get", "list"],
}


def terms(selector: str) -> dict[str, str]:
    return dict(term.split("=", 1) for term in selector.split(",") if term)


class Packages(StandIn):
    """The setting `packages` holds the status of each PackageManifest."""

    def __init__(self) -> None:
        super().__init__(packages=[])

    def error(self, status: int, message: str) -> Reply:
        return json_reply(
            status, {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": status, "message": message}
        )

    def visible(self, namespace: str | None) -> list[Json]:
        return [
            {
                "apiVersion": GROUP_VERSION,
                "kind": RESOURCE["kind"],
                "metadata": {
                    "name": status["packageName"],
                    "namespace": namespace or status["catalogSourceNamespace"],
                    "labels": {
                        "catalog": status["catalogSource"],
                        "catalog-namespace": status["catalogSourceNamespace"],
                    },
                },
                "status": status,
            }
            for status in self.settings["packages"]
            if not namespace or status["catalogSourceNamespace"] in (namespace, GLOBAL_NAMESPACE)
        ]

    def listing(self, request: Request, namespace: str | None) -> Reply:
        fields, labels = (terms(request.query.get(name, "")) for name in ("fieldSelector", "labelSelector"))
        if set(fields) - {"metadata.name"}:
            return self.error(400, "only metadata.name can be selected by")
        items = [
            item
            for item in self.visible(namespace)
            if labels.items() <= item["metadata"]["labels"].items()
            and set(fields.values()) <= {item["metadata"]["name"]}
        ]
        return json_reply(
            200, {"apiVersion": GROUP_VERSION, "kind": "PackageManifestList", "metadata": {}, "items": items}
        )

    def handle(self, request: Request) -> Reply:
        if request.method != "GET" or "watch" in request.query:
            return self.error(405, "only get and list are served")
        match request.path.removeprefix(f"/apis/{GROUP_VERSION}").split("/"):
            case [""]:
                return json_reply(
                    200,
                    {
                        "apiVersion": "v1",
                        "kind": "APIResourceList",
                        "groupVersion": GROUP_VERSION,
                        "resources": [RESOURCE],
                    },
                )
            case ["", "packagemanifests"]:
                return self.listing(request, None)
            case ["", "namespaces", namespace, "packagemanifests"]:
                return self.listing(request, namespace)
            case ["", "namespaces", namespace, "packagemanifests", name]:
                for item in self.visible(namespace):
                    if item["metadata"]["name"] == name:
                        return json_reply(200, item)
        return self.error(404, "not found")
