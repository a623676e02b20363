"""The benchmark's load: load.py VERB ARGUMENT... It prints its result as JSON."""

import asyncio
import json
import math
import os
import re
import sys
from pathlib import Path
from statistics import median
from time import monotonic
from typing import Any

from client import APPLY, MERGE, OPERATIONS, OPERATOR, Connection, spread, watch

NAMESPACE = os.environ["NAMESPACE"]
DEPLOYMENTS = f"/apis/techzone.techzone.ibm.com/v1alpha1/namespaces/{NAMESPACE}/deployments"
PIPELINES = f"/apis/tekton.dev/v1/namespaces/{NAMESPACE}/pipelines"
RUNS = f"/apis/tekton.dev/v1/namespaces/{NAMESPACE}/pipelineruns"
CORE = f"/api/v1/namespaces/{NAMESPACE}"
JOBS = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs"
BANNERS = "/apis/console.openshift.io/v1/consolenotifications"
HELD = "techzone.ibm.com/held"
LABEL = re.compile(rb'"techzone.ibm.com/deployment":"([^"]+)"')
UID = re.compile(rb'"uid":"([^"]+)"')
VERSION = re.compile(rb'"resourceVersion":"([^"]+)"')

Result = dict[str, Any]


def name_of(prefix: str, number: int) -> str:
    return f"{prefix}-{number:05}"


def p99(values: list[float]) -> float:
    return sorted(values)[math.ceil(len(values) * 0.99) - 1]


def deployment(name: str, **spec: Any) -> str:
    fields = {"metadata": {"name": name}, "spec": {"repoName": "bench", "release": "v1", **spec}}
    return json.dumps({"apiVersion": "techzone.techzone.ibm.com/v1alpha1", "kind": "Deployment", **fields})


def read_sample() -> Result:
    return json.loads(Path(os.environ["SAMPLE"]).read_text())


async def sample(name: str) -> Result:
    """What the operator wrote for the one Deployment that there is, as the bodies of the floor's requests."""
    api = await Connection.open()

    async def body_of(collection: str) -> Result:
        while not (found := [each for each in (await api.get(collection))["items"] if name in json.dumps(each)]):
            await asyncio.sleep(0.1)
        kept = ("name", "namespace", "labels", "annotations", "ownerReferences")
        return {**found[0], "metadata": {key: value for key, value in found[0]["metadata"].items() if key in kept}}

    own, run, pipeline = await api.get(f"{DEPLOYMENTS}/{name}"), await body_of(RUNS), await body_of(PIPELINES)
    run["metadata"]["annotations"][HELD], run["spec"]["status"] = "true", "PipelineRunPending"
    banner, event = await body_of(BANNERS), await body_of(f"{CORE}/events")
    event["metadata"]["name"] = pipeline["metadata"]["name"] = name
    bodies = {"pipeline": pipeline, "run": run, "status": own["status"], "banner": banner, "event": event}
    return {
        "identity": [name, NAMESPACE, own["metadata"]["uid"]],
        "finalizers": own["metadata"]["finalizers"],
        "run_name": run["metadata"]["name"],
        "banner_name": banner["metadata"]["name"],
        "pipeline_spec": json.dumps(pipeline["spec"]),
        **{key: json.dumps(body, separators=(",", ":")) for key, body in bodies.items()},
    }


async def floor(count: str) -> Result:
    """Only the eight writes of a launch. All but the first are made with the operator's identity."""
    model = read_sample()
    held = "/metadata/annotations/" + HELD.replace("/", "~1")
    release = json.dumps([{"op": "remove", "path": held}, {"op": "remove", "path": "/spec/status"}])

    async def write_eight(api: Connection, number: int) -> None:
        name = name_of("f", number)
        created = await api.send("POST", DEPLOYMENTS, deployment(name))
        swaps = list(zip(model["identity"], (name, NAMESPACE, UID.search(created)[1].decode()), strict=True))

        def own(key: str) -> str:
            text = model[key]
            for old, new in swaps:
                text = text.replace(old, new)
            return text

        metadata = {"resourceVersion": VERSION.search(created)[1].decode(), "finalizers": model["finalizers"]}
        status = f'[{{"op":"add","path":"/status","value":{own("status")}}}]'
        await api.send("PATCH", f"{DEPLOYMENTS}/{name}", json.dumps({"metadata": metadata}), MERGE, OPERATOR)
        await api.send("POST", PIPELINES, own("pipeline"), token=OPERATOR)
        await api.send("POST", RUNS, own("run"), token=OPERATOR)
        await api.send("PATCH", f"{DEPLOYMENTS}/{name}/status", status, OPERATIONS, OPERATOR)
        await api.send("PATCH", f"{RUNS}/{own('run_name')}", release, OPERATIONS, OPERATOR)
        await api.send("PATCH", f"{BANNERS}/{own('banner_name')}?fieldManager=floor", own("banner"), APPLY, OPERATOR)
        await api.send("POST", f"{CORE}/events", own("event"), token=OPERATOR)

    started_at = monotonic()
    await spread(int(count), write_eight)
    return {"seconds": monotonic() - started_at}


async def lists() -> Result:
    """The floor of a start: only the download of the Deployments, runs and banners, from the server's cache."""
    paths = (DEPLOYMENTS, RUNS, BANNERS)
    started_at = monotonic()
    await spread(len(paths), lambda api, number: api.send("GET", f"{paths[number]}?resourceVersion=0"), len(paths))
    return {"seconds": monotonic() - started_at}


async def launch(prefix: str, count: str) -> Result:
    """Creates Deployments as fast as it can, and waits until each has a run that is released."""
    changes, waiting = await watch(RUNS), {name_of(prefix, number).encode() for number in range(int(count))}

    async def await_runs() -> None:
        async for line in changes:
            if b"PipelineRunPending" not in line:
                waiting.discard(LABEL.search(line)[1])
            if not waiting:
                return

    started_at = monotonic()
    creating = spread(
        int(count), lambda api, number: api.send("POST", DEPLOYMENTS, deployment(name_of(prefix, number)))
    )
    await asyncio.gather(creating, await_runs())
    return {"seconds": monotonic() - started_at}


async def runs_of(prefix: str) -> dict[str, str]:
    """The name of each Deployment's run."""
    runs = (await (await Connection.open()).get(f"{RUNS}?resourceVersion=0"))["items"]
    owned = {run["metadata"]["ownerReferences"][0]["name"]: run["metadata"]["name"] for run in runs}
    assert len(owned) == len(runs), "a Deployment has two runs"
    return {name: run for name, run in owned.items() if name.startswith(prefix + "-")}


async def take_up(prefix: str) -> Result:
    """Marks runs as running, as Tekton does. The operator reports one that no controller takes up."""
    runs = list((await runs_of(prefix)).values())
    running = json.dumps({"status": {"conditions": [{"type": "Succeeded", "status": "Unknown", "reason": "Running"}]}})

    async def mark(api: Connection, number: int) -> None:
        await api.send("PATCH", f"{RUNS}/{runs[number]}/status", running, MERGE)

    await spread(len(runs), mark)
    return {"marked": len(runs)}


async def finish(prefix: str, count: str, rate: str, delay: float = 0) -> Result:
    """Ends runs at a steady rate as Tekton does, with a copy of the Pipeline in status, and times each result."""
    runs, changes = await runs_of(prefix), await watch(DEPLOYMENTS)
    condition = {"type": "Succeeded", "status": "True", "reason": "Succeeded", "message": "Tasks Completed: 1"}
    ending = f'{{"status":{{"conditions":[{json.dumps(condition)}],"pipelineSpec":{read_sample()["pipeline_spec"]}}}}}'
    writes, ended_at, seen_at = [], {}, {}

    async def end(api: Connection, number: int) -> None:
        name = name_of(prefix, number)
        await asyncio.sleep(started_at + number / int(rate) - monotonic())
        sent_at = monotonic()
        await api.send("PATCH", f"{RUNS}/{runs[name]}/status", ending, MERGE)
        ended_at[name] = monotonic()
        writes.append(ended_at[name] - sent_at)

    async def await_results() -> None:
        async for line in changes:
            if b'"phase":"Succeeded"' in line:
                seen_at.setdefault(json.loads(line)["object"]["metadata"]["name"], monotonic())
            if len(seen_at) == int(count):
                return

    started_at = monotonic() + delay
    await asyncio.gather(spread(int(count), end), await_results())
    results = [seen_at[name] - ended_at[name] for name in ended_at]
    return {
        "result_p50": median(results),
        "result_p99": p99(results),
        "write_p50": median(writes),
        "write_p99": p99(writes),
        "last_end": max(ended_at.values()) - started_at + delay,
    }


async def overlap(prefix: str, count: str, earlier: str, earlier_count: str, rate: str) -> Result:
    """Ends earlier runs from a second into a burst, when a backlog has formed."""
    launched, finished = await asyncio.gather(launch(prefix, count), finish(earlier, earlier_count, rate, delay=1))
    return {**launched, **finished, "results_first": finished["last_end"] < launched["seconds"]}


async def chain(prefix: str, count: str) -> Result:
    """Creates Deployments that each depend on the one before, and ends each run once all exist and it has started."""
    names = [name_of(prefix, number) for number in range(int(count))]
    api, runs, changes = await Connection.open(), await watch(RUNS), await watch(DEPLOYMENTS)
    ending = json.dumps({"status": {"conditions": [{"type": "Succeeded", "status": "True", "reason": "Succeeded"}]}})

    async def end_runs() -> None:
        for number, name in enumerate(names):
            spec = {"dependsOn": [{"name": names[number - 1]}]} if number else {}
            await api.send("POST", DEPLOYMENTS, deployment(name, **spec))
        for name in names:
            async for line in runs:
                if LABEL.search(line)[1] == name.encode() and b"PipelineRunPending" not in line:
                    break
            await api.send("PATCH", f"{RUNS}/{json.loads(line)['object']['metadata']['name']}/status", ending, MERGE)

    async def await_last() -> None:
        async for line in changes:
            if b'"phase":"Succeeded"' in line and json.loads(line)["object"]["metadata"]["name"] == names[-1]:
                return

    await asyncio.gather(end_runs(), await_last())
    return {"links": len(names)}


async def strangers(prefix: str, count: str) -> Result:
    """A node, and running pods and suspended Jobs that no Deployment owns."""
    container = {"name": "main", "image": "localhost/none", "resources": {"requests": {"cpu": "10m", "memory": "1Mi"}}}
    pod = {"containers": [container], "restartPolicy": "Never"}
    node = {"metadata": {"name": prefix}, "status": {"allocatable": {"cpu": "100", "memory": "100Gi"}}}
    labels = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "privileged"}}}

    async def create(api: Connection, number: int) -> None:
        metadata = {"name": name_of(prefix, number)}
        job = {"metadata": metadata, "spec": {"suspend": True, "template": {"spec": pod}}}
        await api.send("POST", f"{CORE}/pods", json.dumps({"metadata": metadata, "spec": pod}))
        await api.send("PATCH", f"{CORE}/pods/{metadata['name']}/status", '{"status":{"phase":"Running"}}', MERGE)
        await api.send("POST", JOBS, json.dumps(job))

    api = await Connection.open()
    await api.send("PATCH", CORE, json.dumps(labels), MERGE)
    await api.send("POST", "/api/v1/nodes", json.dumps(node))
    await spread(int(count), create)
    return {"created": int(count)}


if __name__ == "__main__":
    every = (sample, floor, lists, launch, take_up, finish, overlap, chain, strangers)
    verbs = {verb.__name__: verb for verb in every}
    print(json.dumps(asyncio.run(verbs[sys.argv[1]](*sys.argv[2:]))))
