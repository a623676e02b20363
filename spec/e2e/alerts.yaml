# For `promtool test rules`. monitoring_spec.lua puts rules.yaml beside it.
rule_files: [rules.yaml]
tests:
  - name: ItzDeployerNoLeader
    interval: 1m
    input_series:
      - series: 'leader_election_master_status{job="itz-deployer-metrics", pod="a"}'
        values: 1x10 0x20
      - series: 'leader_election_master_status{job="itz-deployer-metrics", pod="b"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 14m, alertname: ItzDeployerNoLeader}
      - eval_time: 17m
        alertname: ItzDeployerNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica leads, so no Deployment starts, finishes or can be deleted.
  - name: ItzDeployerPolicyBroken
    interval: 1m
    input_series:
      - series: 'itz_deployer_policy_broken{job="itz-deployer-metrics"}'
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 14m, alertname: ItzDeployerPolicyBroken}
      - eval_time: 17m
        alertname: ItzDeployerPolicyBroken
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The site's policy does not load. See the Events of the ConfigMap itz-deployer-policies.
  - name: ItzDeployerNoGitToken
    interval: 1m
    input_series:
      - series: 'itz_deployer_credential_broken{job="itz-deployer-metrics", provider="ibm"}'
        values: 1x10 0 1x20
    alert_rule_test:
      - {eval_time: 20m, alertname: ItzDeployerNoGitToken}
      - eval_time: 30m
        alertname: ItzDeployerNoGitToken
        exp_alerts:
          - exp_labels: {severity: warning, provider: ibm}
            exp_annotations:
              summary: The Git token cannot be fetched. The operator's log says why.
  - name: ItzDeployerBootstrapNotReady
    interval: 1m
    input_series:
      - series: 'itz_deployer_bootstrap_ready{job="itz-deployer-metrics", part="tasks"}'
        values: 0x30
      - series: 'itz_deployer_bootstrap_ready{job="itz-deployer-metrics", part="argocd"}'
        values: 0x10 1x20
    alert_rule_test:
      - {eval_time: 15m, alertname: ItzDeployerBootstrapNotReady}
      - eval_time: 25m
        alertname: ItzDeployerBootstrapNotReady
        exp_alerts:
          - exp_labels: {severity: warning, part: tasks}
            exp_annotations:
              summary: The bootstrap part tasks waits or fails. Its Events say why.
  - name: ItzDeployerReconcileErrors
    interval: 1m
    input_series:
      - series: 'controller_runtime_reconcile_errors_total{job="itz-deployer-metrics", controller="bad"}'
        values: 0+3x30
      - series: 'controller_runtime_reconcile_total{job="itz-deployer-metrics", controller="bad", result="error"}'
        values: 0+3x30
      - series: 'controller_runtime_reconcile_total{job="itz-deployer-metrics", controller="bad", result="success"}'
        values: 0+1x30
      - series: 'controller_runtime_reconcile_errors_total{job="itz-deployer-metrics", controller="good"}'
        values: 0+3x30
      - series: 'controller_runtime_reconcile_total{job="itz-deployer-metrics", controller="good"}'
        values: 0+9x30
    alert_rule_test:
      - {eval_time: 10m, alertname: ItzDeployerReconcileErrors}
      - eval_time: 20m
        alertname: ItzDeployerReconcileErrors
        exp_alerts:
          - exp_labels: {severity: warning, controller: bad}
            exp_annotations:
              summary: Most reconciles of the controller bad fail.
  - name: ItzDeployerQueueBacklog
    interval: 1m
    input_series:
      - series: 'workqueue_depth{job="itz-deployer-metrics", controller="slow"}'
        values: 80x20
      - series: 'workqueue_depth{job="itz-deployer-metrics", controller="quick"}'
        values: 80x5 0x15
    alert_rule_test:
      - {eval_time: 10m, alertname: ItzDeployerQueueBacklog}
      - eval_time: 20m
        alertname: ItzDeployerQueueBacklog
        exp_alerts:
          - exp_labels: {severity: warning, controller: slow}
            exp_annotations:
              summary: The controller slow does not keep up.
  - name: ItzDeployerDeploymentFailed
    interval: 1m
    input_series:
      - series: 'itz_deployer_phase_transitions_total{job="itz-deployer-metrics", repo_name="app", phase="Failed"}'
        values: _x10 1x30 2x10
      - series: 'itz_deployer_phase_transitions_total{job="itz-deployer-metrics", repo_name="fine", phase="Succeeded"}'
        values: 0+1x50
    alert_rule_test:
      - {eval_time: 5m, alertname: ItzDeployerDeploymentFailed}
      - eval_time: 12m
        alertname: ItzDeployerDeploymentFailed
        exp_alerts:
          - exp_labels: {severity: info, repo_name: app}
            exp_annotations:
              summary: A Deployment of app has failed.
      - {eval_time: 30m, alertname: ItzDeployerDeploymentFailed}
      - eval_time: 45m
        alertname: ItzDeployerDeploymentFailed
        exp_alerts:
          - exp_labels: {severity: info, repo_name: app}
            exp_annotations:
              summary: A Deployment of app has failed.
  - name: ItzDeployerRolledBack
    interval: 1m
    input_series:
      - series: 'itz_deployer_rollbacks_total{job="itz-deployer-metrics", repo_name="app"}'
        values: 0x10 1x30
    alert_rule_test:
      - {eval_time: 5m, alertname: ItzDeployerRolledBack}
      - eval_time: 12m
        alertname: ItzDeployerRolledBack
        exp_alerts:
          - exp_labels: {severity: info, repo_name: app}
            exp_annotations:
              summary: A rollback of app has begun.
      - {eval_time: 30m, alertname: ItzDeployerRolledBack}
  - name: ItzDeployerDrift
    interval: 10m
    input_series:
      - series: 'itz_deployer_drift_checks_total{job="itz-deployer-metrics", result="Drifted"}'
        values: 0 0 0 1 2 3 3 3 3 3
      - series: 'itz_deployer_drift_checks_total{job="itz-deployer-metrics", result="Corrected"}'
        values: 0+1x9
    alert_rule_test:
      - {eval_time: 25m, alertname: ItzDeployerDrift}
      - eval_time: 45m
        alertname: ItzDeployerDrift
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: Objects of a release are missing or changed. `kubectl get deployer -A` shows whose.
      - {eval_time: 85m, alertname: ItzDeployerDrift}
  - name: ItzClusterNearlyFull
    interval: 1m
    input_series:
      - series: 'itz_cluster_current_requested_cpu_ratio{job="itz-deployer-metrics"}'
        values: 0.95x35 0.5x50
      - series: 'itz_cluster_current_requested_memory_ratio{job="itz-deployer-metrics"}'
        values: 0.5x45 0.95x40
    alert_rule_test:
      - eval_time: 32m
        alertname: ItzClusterNearlyFull
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: Pods request over 90% of the workers' processors or memory.
      - {eval_time: 40m, alertname: ItzClusterNearlyFull}
      - eval_time: 80m
        alertname: ItzClusterNearlyFull
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: Pods request over 90% of the workers' processors or memory.
