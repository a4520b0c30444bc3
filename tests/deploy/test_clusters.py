"""The Compose file and the StatefulSet: valid, and their variables make a cluster of real nodes."""

import json
import re
import urllib.request

import kubernetes_validate
import pytest
import yaml

from containers import Container
from machines import DEPLOY, eventually, run

MANIFESTS = list(yaml.safe_load_all((DEPLOY / "kubernetes/quoll.yaml").read_text()))
NAMESPACE = "streams"


def check_cluster(containers, bootstrap):
    for container in containers:
        container.process.await_line()
    client = containers[-1].machine
    wide = ["create", "wide", "--if-not-exists", "--replication-factor", str(len(containers))]
    client.topic(*wide, bootstrap=bootstrap)
    client.check_round_trip(bootstrap)
    described = json.loads(client.topic("describe", "greetings", "--json", bootstrap=bootstrap))
    assert len(described["partitions"][0]["replicas"]) == 3


def is_ok(container, port, path):
    try:
        # Without a handler of its own, it would go through the caller's proxy.
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://{container.machine.address}:{port}{path}").status == 200
    except OSError:
        return False


def test_the_compose_file_makes_a_cluster(site):
    project = json.loads(run("docker-compose", "--file", DEPLOY / "docker/compose.yaml", "config", "--format=json"))
    services = {Container(site, service["hostname"]): service for service in project["services"].values()}
    for container, service in services.items():
        container.start(service["environment"])
    check_cluster(list(services), "quoll-1:9092")

    for container, service in services.items():
        (volume,) = service["volumes"]
        assert container.has_data_in(volume["target"])
        kind, *check = service["healthcheck"]["test"]
        assert kind == "CMD"
        eventually(lambda container=container: is_ok(container, 9644, "/ready"), container.process.log)
        container.machine.run(*check, user=container.user)
        port = service["ports"][0]
        assert f":{port['target']} for HOST, advertised as localhost:{port['published']}" in container.process.log()


@pytest.mark.parametrize("version", ["1.28", kubernetes_validate.latest_version()])
def test_the_manifests_fit_their_schemas(version):
    for manifest in MANIFESTS:
        kubernetes_validate.validate(manifest, version, strict=True)


def pod_variables(spec, index):
    fields = {"metadata.namespace": NAMESPACE, "metadata.labels['apps.kubernetes.io/pod-index']": str(index)}
    variables = {}
    for entry in spec["env"]:
        value = entry["value"] if "value" in entry else fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
        variables[entry["name"]] = re.sub(r"\$\((\w+)\)", lambda reference: variables[reference[1]], value)
    return variables


def test_the_stateful_set_makes_a_cluster_that_can_grow(site):
    named = {(manifest["kind"], manifest["metadata"]["name"]): manifest["spec"] for manifest in MANIFESTS}
    stateful_set = named["StatefulSet", "quoll"]
    service, labels = stateful_set["serviceName"], stateful_set["template"]["metadata"]["labels"]
    assert stateful_set["podManagementPolicy"] == "Parallel"
    assert named["Service", service]["publishNotReadyAddresses"]
    assert all(spec["selector"].get("matchLabels", spec["selector"]) == labels for spec in named.values())
    (spec,) = stateful_set["template"]["spec"]["containers"]
    (volume,) = spec["volumeMounts"]
    ports = {port["name"]: port["containerPort"] for port in spec["ports"]}

    def start_pod(index):
        pod = Container(site, f"quoll-{index}", f"quoll-{index}.{service}.{NAMESPACE}.svc")
        # Only the volume can be written.
        data = pod.machine.path(volume["mountPath"])
        run("mount", "-t", "tmpfs", "-o", "gid=1000,mode=2775", "data", data)
        run("mount", "-o", "remount,bind,ro", pod.machine.root)
        pod.start(pod_variables(spec, index) | {"KAFKA_QUOLL_SHARDS": spec["resources"]["limits"]["cpu"]})
        return pod

    def passes(pod, probe):
        request = spec[probe]["httpGet"]
        return is_ok(pod, ports[request["port"]], request["path"])

    # A pod that waits for the others must not be killed for it.
    pods = [first := start_pod(0)]
    eventually(lambda: passes(first, "startupProbe") and passes(first, "livenessProbe"), first.process.log)
    assert not passes(first, "readinessProbe")

    pods += [start_pod(index) for index in range(1, stateful_set["replicas"])]
    eventually(lambda: all(passes(pod, "readinessProbe") for pod in pods), first.process.log)
    pods.append(start_pod(len(pods)))
    check_cluster(pods, f"{pods[-1].machine.address}:{ports['kafka']}")
