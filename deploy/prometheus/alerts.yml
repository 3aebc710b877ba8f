# The runbook's links are relative to the project: put the address of your own copy before them.
# In the console's, put the address at which people reach the server.
groups:
  - name: eddy
    rules:
      - alert: EddyDown
        expr: up{job="eddy"} == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "Eddy does not answer"
          runbook_url: docs/runbook.md#the-server-is-down
      - alert: EddyRefusesWrites
        expr: eddy_model_writable == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.model }} refuses writes"
          runbook_url: docs/runbook.md#writes-are-refused
          console_url: "http://localhost:7070/#/models/{{ $labels.model }}"
      - alert: EddyIsHolding
        expr: eddy_holding == 1
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.model }} has an open incident, and a version from before it answers"
          runbook_url: docs/runbook.md#an-incident-is-open
          console_url: "http://localhost:7070/#/models/{{ $labels.model }}/incidents/latest"
      - alert: EddyIncidentOpen
        expr: eddy_pending_incidents{state="open"} > 0
        for: 30s
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.model }} has an open incident"
          runbook_url: docs/runbook.md#an-incident-is-open
          console_url: "http://localhost:7070/#/models/{{ $labels.model }}/incidents/latest"
      - alert: EddyNeedsOperator
        expr: eddy_pending_incidents{state=~"needs_operator|unrepaired"} > 0
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.model }} has an incident that the guard will not settle"
          runbook_url: docs/runbook.md#an-incident-needs-an-operator
          console_url: "http://localhost:7070/#/models/{{ $labels.model }}/incidents/latest"
      - alert: EddyRepaired
        expr: increase(eddy_quarantines_total{by="guard"}[10m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: "The guard has repaired {{ $labels.model }}"
          runbook_url: docs/runbook.md#the-guard-took-out-good-events
          console_url: "http://localhost:7070/#/models/{{ $labels.model }}/incidents/latest"
      - alert: EddyLosesToBaseline
        expr: eddy_recent_loss{predictor="model"} > ignoring (predictor) 1.1 * min without (predictor) (eddy_recent_loss{predictor!="model"})
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.model }} does worse than a baseline"
          runbook_url: docs/runbook.md#the-model-is-bad-and-no-incident-is-open
          console_url: "http://localhost:7070/#/models/{{ $labels.model }}"
      - alert: EddyRejectsRows
        expr: rate(eddy_events_total{outcome="rejected"}[5m]) / ignoring (outcome) sum without (outcome) (rate(eddy_events_total[5m])) > 0.05
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.model }} rejects more than 5% of its events"
          runbook_url: docs/runbook.md#rows-are-rejected-or-have-no-label
          console_url: "http://localhost:7070/#/models/{{ $labels.model }}"
      - alert: EddyShedsLoad
        expr: sum without (route, code) (rate(eddy_requests_total{code="429"}[5m])) > 0.1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "Eddy turns requests away at a limit"
          runbook_url: docs/runbook.md#requests-are-turned-away
      - alert: EddyFellBack
        expr: eddy_fallback == 1
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.model }} does worse than the rule, which has taken over"
          runbook_url: docs/runbook.md#a-bandit-has-fallen-back
          console_url: "http://localhost:7070/#/models/{{ $labels.model }}"
      - alert: EddyLosesRewards
        expr: sum without (outcome) (rate(eddy_rewards_total{outcome=~"late|unknown"}[5m])) / sum without (outcome) (rate(eddy_rewards_total[5m])) > 0.05
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "More than 5% of the rewards for {{ $labels.model }} are late or unknown"
          runbook_url: docs/runbook.md#rewards-are-lost
          console_url: "http://localhost:7070/#/models/{{ $labels.model }}"
      - alert: EddyLabelsStopped
        expr: sum without (instance) (increase(eddy_labels_total{outcome="accepted"}[26h])) == 0 and sum without (instance) (increase(eddy_labels_total{outcome="accepted"}[7d])) > 0
        labels: { severity: ticket }
        annotations:
          summary: "No label has come for {{ $labels.model }} in 26 hours"
          runbook_url: docs/runbook.md#labels-have-stopped
          console_url: "http://localhost:7070/#/models/{{ $labels.model }}"
      - alert: EddyIsPaused
        expr: eddy_paused == 1
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.model }} has been paused for an hour"
          runbook_url: docs/runbook.md#learning-is-paused
          console_url: "http://localhost:7070/#/models/{{ $labels.model }}"
      - alert: EddyReplicaCutOff
        expr: eddy_replica_connected == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "A replica of {{ $labels.model }} is cut off from the shared journal"
          runbook_url: docs/runbook.md#a-replica-is-cut-off
          console_url: "http://localhost:7070/#/models/{{ $labels.model }}"
      - alert: EddyReplicasDiffer
        expr: eddy_replicas_differing > 0
        labels: { severity: page }
        annotations:
          summary: "The replicas of {{ $labels.model }} have different fingerprints"
          runbook_url: docs/runbook.md#replicas-differ
          console_url: "http://localhost:7070/#/models/{{ $labels.model }}"
      - alert: EddyKafkaDown
        expr: eddy_kafka_up == 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.model }} cannot use its Kafka topics"
          runbook_url: docs/runbook.md#kafka-input-has-stopped
          console_url: "http://localhost:7070/#/models/{{ $labels.model }}"
