"""Tells the operator which task failed, and fails a play that matches no host, which Ansible would let pass."""

import sys
from pathlib import Path
from typing import Any

from ansible.plugins.callback import CallbackBase

NO_HOSTS_EXIT_CODE = 3


def report(stage: str, subject: Any, fallback: str) -> None:
    # The name as written: once templated, it could carry a secret into the pod's status.
    written = getattr(subject, "_ds", None)
    name = written.get("name") if isinstance(written, dict) else None
    Path("/dev/termination-log").write_bytes(f"{stage} {name or fallback}".encode())


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "deployer_report"
    CALLBACK_NEEDS_ENABLED = False

    def v2_playbook_on_play_start(self, play: Any) -> None:
        self.current_play = play

    def v2_playbook_on_no_hosts_matched(self) -> None:
        report("no-hosts", self.current_play, str(self.current_play._ds.get("hosts")))
        sys.exit(NO_HOSTS_EXIT_CODE)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        if not ignore_errors:
            report("task", result._task, result._task.action)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self.v2_runner_on_failed(result, bool(result._task.ignore_unreachable))
