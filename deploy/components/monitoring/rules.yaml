apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: itz-deployer
spec:
  groups:
    - name: itz-deployer
      rules:
        - alert: ItzDeployerNoLeader
          expr: absent(leader_election_master_status{job="itz-deployer-metrics"} == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica leads, so no Deployment starts, finishes or can be deleted.
        - alert: ItzDeployerPolicyBroken
          expr: max(itz_deployer_policy_broken{job="itz-deployer-metrics"}) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The site's policy does not load. See the Events of the ConfigMap itz-deployer-policies.
        - alert: ItzDeployerNoGitToken
          expr: max by (provider) (itz_deployer_credential_broken{job="itz-deployer-metrics"}) == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The Git token cannot be fetched. The operator's log says why.
        - alert: ItzDeployerBootstrapNotReady
          expr: min by (part) (itz_deployer_bootstrap_ready{job="itz-deployer-metrics"}) == 0
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: The bootstrap part {{ $labels.part }} waits or fails. Its Events say why.
        - alert: ItzDeployerReconcileErrors
          expr: |
            sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="itz-deployer-metrics"}[15m]))
              / sum by (controller) (rate(controller_runtime_reconcile_total{job="itz-deployer-metrics"}[15m])) > 0.5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Most reconciles of the controller {{ $labels.controller }} fail.
        - alert: ItzDeployerQueueBacklog
          expr: sum by (controller) (workqueue_depth{job="itz-deployer-metrics"}) > 50
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The controller {{ $labels.controller }} does not keep up.
        # A counter's first sample is already 1, which increase() cannot see.
        - alert: ItzDeployerDeploymentFailed
          expr: |
            count by (repo_name) (
              increase(itz_deployer_phase_transitions_total{job="itz-deployer-metrics", phase="Failed"}[15m]) > 0
              or (itz_deployer_phase_transitions_total{job="itz-deployer-metrics", phase="Failed"} > 0
                unless itz_deployer_phase_transitions_total{job="itz-deployer-metrics", phase="Failed"} offset 15m)
            )
          labels: {severity: info}
          annotations:
            summary: A Deployment of {{ $labels.repo_name }} has failed.
        - alert: ItzDeployerRolledBack
          expr: sum by (repo_name) (increase(itz_deployer_rollbacks_total{job="itz-deployer-metrics"}[15m])) > 0
          labels: {severity: info}
          annotations:
            summary: A rollback of {{ $labels.repo_name }} has begun.
        # Drift that lasts is found again by each check, so the window must be longer than driftInterval.
        - alert: ItzDeployerDrift
          expr: sum(increase(itz_deployer_drift_checks_total{job="itz-deployer-metrics", result="Drifted"}[30m])) > 0
          labels: {severity: info}
          annotations:
            summary: Objects of a release are missing or changed. `kubectl get deployer -A` shows whose.
        - alert: ItzClusterNearlyFull
          expr: |
            max(itz_cluster_current_requested_cpu_ratio{job="itz-deployer-metrics"}) > 0.9
              or max(itz_cluster_current_requested_memory_ratio{job="itz-deployer-metrics"}) > 0.9
          for: 30m
          labels: {severity: info}
          annotations:
            summary: Pods request over 90% of the workers' processors or memory.
