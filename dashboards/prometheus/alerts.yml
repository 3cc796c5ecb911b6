# Every gateway on a ledger reports the same budgets, so the rules take one value for each job.
groups:
  - name: epsiledger budgets
    rules:
      - alert: EpsiledgerBudgetLow
        expr: max by (job, population) (epsiledger_budget_used_ratio{kind="population"}) >= 0.8
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.population }} has used {{ $value | humanizePercentage }} of its budget."

      - alert: EpsiledgerBudgetSpent
        expr: min by (job, population) (epsiledger_budget_queries_left{kind="population"}) == 0
        labels: {severity: critical}
        annotations:
          summary: "No query at the default price fits the budget of {{ $labels.population }}."

      - alert: EpsiledgerBudgetRunningOut
        expr: >-
          predict_linear(
            (max by (job, population) (epsiledger_budget_used_ratio{kind="population"}))[1d:5m],
            7 * 86400
          ) >= 1
          unless min by (job, population) (epsiledger_budget_queries_left{kind="population"}) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "At the last day's pace, {{ $labels.population }} runs out within a week."

      - alert: EpsiledgerCapSpent
        expr: min by (job, account) (epsiledger_budget_queries_left{kind!="population"}) == 0
        labels: {severity: info}
        annotations:
          summary: "No query at the default price fits the cap of {{ $labels.account }}."

      - alert: EpsiledgerDatasetFrozen
        expr: max by (job, dataset) (epsiledger_dataset_frozen) == 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.dataset }} is frozen, and answers nothing."

      - alert: EpsiledgerLedgerWentBack
        expr: >-
          max by (job) (epsiledger_ledger_entries)
          < max by (job) (max_over_time(epsiledger_ledger_entries[1d] offset 5m))
        labels: {severity: critical}
        annotations:
          summary: "The ledger has lost charges, so spent budget can be spent again. Was it restored?"

  - name: epsiledger gateways
    rules:
      - alert: EpsiledgerGatewayDown
        expr: up{job=~"epsiledger.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, or refuses the scrape's token."

      - alert: EpsiledgerLedgerUnreachable
        expr: epsiledger_ledger_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the ledger, or write to it."

      - alert: EpsiledgerQueriesFailing
        expr: >-
          sum by (job, dataset, result)
            (increase(epsiledger_queries_total{result=~"source_unavailable|internal_error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Queries of {{ $labels.dataset }} keep ending in {{ $labels.result }}."

      - alert: EpsiledgerBadTokens
        expr: sum by (job) (rate(epsiledger_http_responses_total{status="401"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than one request a second comes without a valid token."

  - name: epsiledger webhooks
    rules:
      - alert: EpsiledgerWebhookWithoutSecret
        expr: epsiledger_webhooks_without_secret > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lacks a webhook's secret. Its log names the variable."

      - alert: EpsiledgerWebhooksWaiting
        expr: max by (job) (epsiledger_webhook_messages{state="waiting"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Webhook messages have been waiting for half an hour."

      - alert: EpsiledgerWebhookAbandoned
        expr: max by (job) (delta(epsiledger_webhook_messages{state="abandoned"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A webhook message was given up."
