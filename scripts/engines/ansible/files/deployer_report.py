"""Tells the operator the results or the task that failed, and fails a playbook in which no play matches a host."""

import json
import sys
from pathlib import Path
from typing import Any

from ansible.plugins.callback import CallbackBase

NO_HOSTS_EXIT_CODE = 3
REPORT = Path("/scratch/report")  # masked.py makes the termination message of it


def report(stage: str, subject: Any, fallback: str) -> None:
    # The name as written: once templated, it could carry a secret into the pod's status.
    written = getattr(subject, "_ds", None)
    name = written.get("name") if isinstance(written, dict) else None
    REPORT.write_bytes(f"{stage} {name or fallback}".encode())


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "deployer_report"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self) -> None:
        super().__init__()
        self.last_failed_task: dict[str, Any] = {}
        self.plays: list[Any] = []
        self.hostless_plays: list[Any] = []

    def v2_playbook_on_play_start(self, play: Any) -> None:
        self.plays.append(play)

    def v2_playbook_on_no_hosts_matched(self) -> None:
        self.hostless_plays.append(self.plays[-1])

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        if not ignore_errors:
            self.last_failed_task[result._host.get_name()] = result._task

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self.v2_runner_on_failed(result, bool(result._task.ignore_unreachable))

    def v2_playbook_on_stats(self, stats: Any) -> None:
        if self.plays and len(self.hostless_plays) == len(self.plays):
            report("no-hosts", self.plays[0], str(self.plays[0]._ds.get("hosts")))
            sys.exit(NO_HOSTS_EXIT_CODE)
        # Only now is it known which failures were rescued.
        for host, task in self.last_failed_task.items():
            if stats.failures.get(host) or stats.dark.get(host):
                report("task", task, task.action)
                return
        results = stats.custom.get("_run")  # what set_stats gathers for the whole run
        if results:
            REPORT.write_text(f"results {json.dumps(results, default=str)}")
