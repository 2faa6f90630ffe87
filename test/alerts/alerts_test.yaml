rule_files: [../../charts/revert/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a block with a serving primary is one ticket, and never a page
    interval: 1m
    input_series:
      - {series: 'canary_revert_plans{phase="Blocked"}', values: 1x60}
      - {series: 'canary_revert_serving{canary_namespace="shop", canary="web"}', values: 1x60}
      - {series: 'canary_revert_blocked{canary_namespace="shop", canary="web", step="scaler", reason="AutoscalerTooSmall"}', values: 1x5 stale}
      - {series: 'canary_revert_blocked{canary_namespace="shop", canary="web", step="ready", reason="TargetNotReady"}', values: _x6 1x54}
    alert_rule_test:
      - {eval_time: 9m, alertname: CanaryRevertBlocked}
      - eval_time: 11m
        alertname: CanaryRevertBlocked
        exp_alerts: &ticket
          - exp_labels: {severity: ticket, canary_namespace: shop, canary: web}
            exp_annotations:
              summary: The hand-back of shop/web is blocked
              description: "Run: revert status -n shop web"
              runbook_url: https://github.com/canary-revert/revert/blob/main/docs/runbook.md#a-hand-back-is-blocked
      - {eval_time: 60m, alertname: CanaryRevertApplicationDown}
      - {eval_time: 60m, alertname: CanaryRevertControllerAbsent}

  - name: no endpoint pages, in place of the ticket, until the plan is gone
    interval: 1m
    input_series:
      - {series: 'canary_revert_serving{canary_namespace="shop", canary="web"}', values: 0x20 stale}
      - {series: 'canary_revert_blocked{canary_namespace="shop", canary="web", step="workload", reason="NoSafeRevision"}', values: 1x20 stale}
    alert_rule_test:
      - eval_time: 1m
        alertname: CanaryRevertApplicationDown
        exp_alerts:
          - exp_labels: {severity: page, canary_namespace: shop, canary: web}
            exp_annotations:
              summary: shop/web is being handed back, and its Service has no ready endpoint
              description: "Run: revert status -n shop web"
              runbook_url: https://github.com/canary-revert/revert/blob/main/docs/runbook.md#the-application-is-down
      - {eval_time: 15m, alertname: CanaryRevertBlocked}
      - {eval_time: 22m, alertname: CanaryRevertApplicationDown}

  - name: one scrape without endpoints wakes nobody
    interval: 1m
    input_series:
      - {series: 'canary_revert_serving{canary_namespace="shop", canary="web"}', values: 1 0 1 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: CanaryRevertApplicationDown}
      - {eval_time: 2m, alertname: CanaryRevertApplicationDown}

  - name: a block where endpoints tell nothing is a ticket
    interval: 1m
    input_series:
      - {series: 'canary_revert_blocked{canary_namespace="shop", canary="web", step="ready", reason="TargetNotReady"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 11m, alertname: CanaryRevertBlocked, exp_alerts: *ticket}

  - name: no leader is a ticket
    interval: 1m
    input_series:
      - {series: 'canary_revert_plans{phase="Guarded"}', values: 600x4 stale}
    alert_rule_test:
      - {eval_time: 15m, alertname: CanaryRevertControllerAbsent}
      - eval_time: 21m
        alertname: CanaryRevertControllerAbsent
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: No revert controller is leading, so deleted Canaries wait
              runbook_url: https://github.com/canary-revert/revert/blob/main/docs/runbook.md#no-controller-is-running

  - name: a guard that stays incomplete is a ticket, until it is complete
    interval: 1m
    input_series:
      - {series: 'canary_revert_not_guarded{canary_namespace="shop", canary="web", reason="StepFailed"}', values: 1x20 stale}
    alert_rule_test:
      - {eval_time: 14m, alertname: CanaryRevertNotGuarded}
      - eval_time: 16m
        alertname: CanaryRevertNotGuarded
        exp_alerts:
          - exp_labels: {severity: ticket, canary_namespace: shop, canary: web}
            exp_annotations:
              summary: shop/web is not fully guarded, so its deletion would block
              description: "Run: revert status -n shop web"
              runbook_url: https://github.com/canary-revert/revert/blob/main/docs/runbook.md#a-canary-is-not-fully-guarded
      - {eval_time: 22m, alertname: CanaryRevertNotGuarded}
