"""Tells the operator the progress, and the results or the task that failed. It fails a run that matches no host."""

import json
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.executor.stats import AggregateStats
from ansible.plugins.callback import CallbackBase

NO_HOSTS_EXIT_CODE = 3
REPORT = Path("/scratch/report")  # masked.py makes the termination message of it
PROGRESS = Path("/scratch/progress")  # masked.py copies it to the log
LONGEST_NAME, MOST_NAMED_PLAYS = 200, 3


def written(subject: Any, key: str) -> str:
    """A field of a play or task as it was written: once templated, it could carry a secret into status."""
    source = getattr(subject, "_ds", None)
    return str(source.get(key) or "") if isinstance(source, dict) else ""


def play_name(play: Any) -> str:
    return written(play, "name") or written(play, "hosts")


def task_name(task: Any) -> str:
    return written(task, "name") or task.action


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
        self.task, self.started_tasks, self.counts = "", set(), Counter()
        increment = AggregateStats.increment

        # A callback is not told whether a failure is rescued, so the counts are taken as Ansible makes its recap.
        def count(stats: Any, what: str, host: str) -> None:
            increment(stats, what, host)
            self.counts[what] += 1
            self.write_progress()

        AggregateStats.increment = count

    def write_progress(self, **more: Any) -> None:
        progress = {
            "tasks": len(self.started_tasks),
            "ok": self.counts["ok"],
            "changed": self.counts["changed"],
            "failed": self.counts["failures"] + self.counts["dark"],
            "play": play_name(self.plays[-1])[:LONGEST_NAME] if self.plays else "",
            "task": self.task[:LONGEST_NAME],
            **more,
        }
        with suppress(OSError):  # a full disk is for the tasks to report
            draft = PROGRESS.with_suffix(".new")
            draft.write_bytes(json.dumps(progress, ensure_ascii=False).encode(errors="replace"))
            draft.replace(PROGRESS)

    def v2_playbook_on_play_start(self, play: Any) -> None:
        self.plays.append(play)

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool = False) -> None:
        self.task = task_name(task)
        self.started_tasks.add(task._uuid)  # some strategies start a task once for each host
        self.write_progress()

    def v2_playbook_on_handler_task_start(self, task: Any) -> None:
        self.v2_playbook_on_task_start(task)

    def v2_playbook_on_no_hosts_matched(self) -> None:
        self.hostless_plays.append(self.plays[-1])

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        if not ignore_errors:
            self.last_failed_task[result._host.get_name()] = result._task

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self.v2_runner_on_failed(result, bool(result._task.ignore_unreachable))

    def v2_playbook_on_stats(self, stats: Any) -> None:
        names = [play_name(play)[:LONGEST_NAME] for play in self.hostless_plays[:MOST_NAMED_PLAYS]]
        self.write_progress(skipped=len(self.hostless_plays), skippedPlays=names)
        if self.plays and len(self.hostless_plays) == len(self.plays):
            REPORT.write_bytes(f"no-hosts {play_name(self.plays[0])}".encode())
            sys.exit(NO_HOSTS_EXIT_CODE)
        # Only now is it known which failures were rescued.
        for host, task in self.last_failed_task.items():
            if stats.failures.get(host) or stats.dark.get(host):
                REPORT.write_bytes(f"task {task_name(task)}".encode())
                return
        results = stats.custom.get("_run")  # what set_stats gathers for the whole run
        if results:
            REPORT.write_text(f"results {json.dumps(results, default=str)}")
