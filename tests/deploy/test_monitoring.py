"""The dashboard and the alert rules, against a real Prometheus that scrapes the example cluster."""

import json
import re
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import yaml

from hosts import start_cluster
from machines import DEPLOY, Site, eventually, run

MONITORING = DEPLOY / "monitoring"
CASES = Path(__file__).with_name("alerts.yaml")
RULES = [
    rule for group in yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"] for rule in group["rules"]
]
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
ADDRESS = "127.0.0.1:9090"


def query(expression):
    url = f"http://{ADDRESS}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
    return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url))["data"]["result"]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    with Site() as site:
        machines = start_cluster(site)
        machines[0].check_round_trip("b.example:9092")
        reset = ["reset", "billing", "--topic", "greetings", "--to", "earliest", "--bootstrap", "c.example:9092"]
        machines[0].run("quoll", "group", *reset)

        text = (MONITORING / "prometheus.yaml").read_text().replace("15s", "1s")
        for machine in machines:
            text = text.replace(machine.dns_name, machine.address)
        (folder / "settings").write_text(text.replace("alerts.yaml", str(MONITORING / "alerts.yaml")))
        log = folder / "log"
        command = [
            "prometheus",
            "--config.file=settings",
            "--storage.tsdb.path=data",
            f"--web.listen-address={ADDRESS}",
        ]
        with log.open("w") as output, subprocess.Popen(command, cwd=folder, stderr=output) as server:
            try:
                eventually(lambda: "Server is ready" in log.read_text(), log.read_text)
                eventually(lambda: len(query("sum_over_time(up[1m]) >= 2")) == len(machines), log.read_text)
                yield
            finally:
                server.kill()


def test_promtool_accepts_the_settings_and_each_alert_fires_when_it_should():
    run("promtool", "check", "config", MONITORING / "prometheus.yaml")
    run("promtool", "test", "rules", CASES)
    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]]
    for fires in (True, False):
        covered = {check["alertname"] for check in checks if bool(check.get("exp_alerts")) == fires}
        assert covered == {rule["alert"] for rule in RULES}


@pytest.mark.usefixtures("prometheus")
def test_each_metric_exists():
    variables = [variable["query"] for variable in DASHBOARD["templating"]["list"]]
    text = " ".join([*variables, *(each["expr"] for each in RULES + TARGETS)])
    names = set(re.findall(r"\b(?:quoll|process)_\w+", text))
    assert "quoll_ready" in names

    def missing():
        return sorted(name for name in names if not query(name))

    eventually(lambda: not missing(), missing, seconds=30)


@pytest.mark.usefixtures("prometheus")
def test_each_panel_has_data_with_the_labels_of_its_legend():
    def has_data(target):
        expression = (
            target["expr"].replace("$job", "quoll").replace("$instance", ".+").replace("$__rate_interval", "1m")
        )
        labels = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        series = query(expression)
        return series and all(labels <= set(each["metric"]) for each in series)

    def empty():
        return [target["expr"] for target in TARGETS if not has_data(target)]

    eventually(lambda: not empty(), empty, seconds=30)
