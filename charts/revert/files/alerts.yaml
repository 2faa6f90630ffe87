groups:
  - name: canary-revert
    rules:
      - alert: CanaryRevertApplicationDown
        expr: max by (canary_namespace, canary) (canary_revert_serving) == 0
        for: 1m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.canary_namespace }}/{{ $labels.canary }} is being handed back, and its Service has no ready endpoint"
          description: "Run: revert status -n {{ $labels.canary_namespace }} {{ $labels.canary }}"
          runbook_url: https://github.com/canary-revert/revert/blob/main/docs/runbook.md#the-application-is-down

      # The reason is left out, so that a block whose cause changes stays one ticket.
      - alert: CanaryRevertBlocked
        expr: |
          max by (canary_namespace, canary) (canary_revert_blocked)
          unless max by (canary_namespace, canary) (canary_revert_serving) == 0
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: "The hand-back of {{ $labels.canary_namespace }}/{{ $labels.canary }} is blocked"
          description: "Run: revert status -n {{ $labels.canary_namespace }} {{ $labels.canary }}"
          runbook_url: https://github.com/canary-revert/revert/blob/main/docs/runbook.md#a-hand-back-is-blocked

      - alert: CanaryRevertNotGuarded
        expr: max by (canary_namespace, canary) (canary_revert_not_guarded)
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.canary_namespace }}/{{ $labels.canary }} is not fully guarded, so its deletion would block"
          description: "Run: revert status -n {{ $labels.canary_namespace }} {{ $labels.canary }}"
          runbook_url: https://github.com/canary-revert/revert/blob/main/docs/runbook.md#a-canary-is-not-fully-guarded

      - alert: CanaryRevertControllerAbsent
        expr: absent(canary_revert_plans)
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: No revert controller is leading, so deleted Canaries wait
          runbook_url: https://github.com/canary-revert/revert/blob/main/docs/runbook.md#no-controller-is-running
