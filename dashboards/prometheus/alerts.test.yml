# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: a budget that fills alerts once, however many gateways report it
    interval: 1m
    input_series:
      - series: epsiledger_budget_used_ratio{job="e", instance="a", kind="population", population="p"}
        values: 0.79 0.85
      - series: epsiledger_budget_used_ratio{job="e", instance="b", kind="population", population="p"}
        values: 0.79 0.85
      - series: epsiledger_budget_used_ratio{job="e", kind="user", population="p", account="grant 2"}
        values: 0.99 0.99
      - series: epsiledger_budget_queries_left{job="e", kind="population", population="p"}
        values: 9 1 0
      - series: epsiledger_budget_queries_left{job="e", kind="user", population="p", account="grant 2"}
        values: 1 0 0
    alert_rule_test:
      - {eval_time: 0m, alertname: EpsiledgerBudgetLow}
      - eval_time: 1m
        alertname: EpsiledgerBudgetLow
        exp_alerts:
          - exp_labels: {job: e, population: p, severity: warning}
            exp_annotations: {summary: p has used 85% of its budget.}
      - {eval_time: 1m, alertname: EpsiledgerBudgetSpent}
      - eval_time: 2m
        alertname: EpsiledgerBudgetSpent
        exp_alerts:
          - exp_labels: {job: e, population: p, severity: critical}
            exp_annotations: {summary: No query at the default price fits the budget of p.}
      - {eval_time: 0m, alertname: EpsiledgerCapSpent}
      - eval_time: 2m
        alertname: EpsiledgerCapSpent
        exp_alerts:
          - exp_labels: {job: e, account: grant 2, severity: info}
            exp_annotations: {summary: No query at the default price fits the cap of grant 2.}

  - name: only a budget that is still being spent quickly is running out
    interval: 1m
    input_series:
      - series: epsiledger_budget_used_ratio{job="e", kind="population", population="quick"}
        values: 0.1+0.0001x120
      - series: epsiledger_budget_used_ratio{job="e", kind="population", population="slow"}
        values: 0.1+0.00001x120
      - series: epsiledger_budget_used_ratio{job="e", kind="population", population="spent"}
        values: 1x120
      - series: epsiledger_budget_queries_left{job="e", kind="population", population="spent"}
        values: 0x120
    alert_rule_test:
      - {eval_time: 30m, alertname: EpsiledgerBudgetRunningOut}
      - eval_time: 2h
        alertname: EpsiledgerBudgetRunningOut
        exp_alerts:
          - exp_labels: {job: e, population: quick, severity: warning}
            exp_annotations: {summary: "At the last day's pace, quick runs out within a week."}

  - name: a freeze, and a restored ledger
    interval: 1m
    input_series:
      - {series: 'epsiledger_dataset_frozen{job="e", dataset="d"}', values: 0 1}
      - {series: 'epsiledger_ledger_entries{job="e"}', values: 0+10x10 40x5}
    alert_rule_test:
      - {eval_time: 0m, alertname: EpsiledgerDatasetFrozen}
      - eval_time: 1m
        alertname: EpsiledgerDatasetFrozen
        exp_alerts:
          - exp_labels: {job: e, dataset: d, severity: info}
            exp_annotations: {summary: "d is frozen, and answers nothing."}
      - {eval_time: 10m, alertname: EpsiledgerLedgerWentBack}
      - eval_time: 12m
        alertname: EpsiledgerLedgerWentBack
        exp_alerts:
          - exp_labels: {job: e, severity: critical}
            exp_annotations:
              summary: The ledger has lost charges, so spent budget can be spent again. Was it restored?

  - name: outages alert once they have lasted
    interval: 1m
    input_series:
      - {series: 'up{job="epsiledger", instance="a"}', values: 1 0 1 0x5}
      - {series: 'up{job="other", instance="b"}', values: 0x8}
      - {series: 'epsiledger_ledger_up{job="e", instance="a"}', values: 1 0 1 0x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: EpsiledgerGatewayDown}
      - eval_time: 5m
        alertname: EpsiledgerGatewayDown
        exp_alerts:
          - exp_labels: {job: epsiledger, instance: a, severity: critical}
            exp_annotations: {summary: "a is down, or refuses the scrape's token."}
      - {eval_time: 4m, alertname: EpsiledgerLedgerUnreachable}
      - eval_time: 5m
        alertname: EpsiledgerLedgerUnreachable
        exp_alerts:
          - exp_labels: {job: e, instance: a, severity: critical}
            exp_annotations: {summary: "a cannot reach the ledger, or write to it."}

  - name: steady failures alert, but not one failure, nor refusals
    interval: 1m
    input_series:
      - series: epsiledger_queries_total{job="e", dataset="d", result="source_unavailable"}
        values: 0+1x20
      - series: epsiledger_queries_total{job="e", dataset="d", result="internal_error"}
        values: 0x12 1x8
      - series: epsiledger_queries_total{job="e", dataset="d", result="budget_spent"}
        values: 0+9x20
      - {series: 'epsiledger_http_responses_total{job="e", status="401"}', values: 0+120x20}
      - {series: 'epsiledger_http_responses_total{job="quiet", status="401"}', values: 0+5x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: EpsiledgerQueriesFailing
        exp_alerts:
          - exp_labels: {job: e, dataset: d, result: source_unavailable, severity: warning}
            exp_annotations: {summary: Queries of d keep ending in source_unavailable.}
      - eval_time: 15m
        alertname: EpsiledgerBadTokens
        exp_alerts:
          - exp_labels: {job: e, severity: warning}
            exp_annotations: {summary: More than one request a second comes without a valid token.}

  - name: webhooks that cannot be sent
    interval: 1m
    input_series:
      - {series: 'epsiledger_webhooks_without_secret{job="e", instance="a"}', values: 1x10}
      - {series: 'epsiledger_webhooks_without_secret{job="e", instance="b"}', values: 0x10}
      - {series: 'epsiledger_webhook_messages{job="e", state="waiting"}', values: 1x40 0x70}
      - {series: 'epsiledger_webhook_messages{job="e", state="abandoned"}', values: 0x40 1x70}
    alert_rule_test:
      - eval_time: 5m
        alertname: EpsiledgerWebhookWithoutSecret
        exp_alerts:
          - exp_labels: {job: e, instance: a, severity: warning}
            exp_annotations: {summary: a lacks a webhook's secret. Its log names the variable.}
      - {eval_time: 29m, alertname: EpsiledgerWebhooksWaiting}
      - eval_time: 30m
        alertname: EpsiledgerWebhooksWaiting
        exp_alerts:
          - exp_labels: {job: e, severity: warning}
            exp_annotations: {summary: Webhook messages have been waiting for half an hour.}
      - eval_time: 45m
        alertname: EpsiledgerWebhookAbandoned
        exp_alerts:
          - exp_labels: {job: e, severity: warning}
            exp_annotations: {summary: A webhook message was given up.}
      - {eval_time: 105m, alertname: EpsiledgerWebhookAbandoned}
