# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'eddy_recent_loss{model="m",predictor="last"}', values: 0.3x12 }
      - { series: 'eddy_events_total{model="m",outcome="learned"}', values: 0+100x12 }
      - { series: 'up{job="eddy"}', values: 1 1 0x10 }
      - { series: 'eddy_model_writable{model="m"}', values: 1 1 0x10 }
      - { series: 'eddy_holding{model="m"}', values: 0 0 1x10 }
      - { series: 'eddy_pending_incidents{model="m",state="open"}', values: 0 0 1x10 }
      - { series: 'eddy_pending_incidents{model="m",state="unrepaired"}', values: 0 0 1x10 }
      - { series: 'eddy_quarantines_total{model="m",by="guard"}', values: 0 0 1x10 }
      - { series: 'eddy_recent_loss{model="m",predictor="model"}', values: 0.1 0.1 0.5x10 }
      - { series: 'eddy_events_total{model="m",outcome="rejected"}', values: 0 0 50+50x10 }
      - { series: 'eddy_requests_total{route="r",code="429"}', values: 0 0 100+100x10 }
      - { series: 'eddy_fallback{model="m"}', values: 0 0 1x10 }
      - { series: 'eddy_rewards_total{model="m",outcome="accepted"}', values: 0+100x12 }
      - { series: 'eddy_rewards_total{model="m",outcome="late"}', values: 0 0 50+50x10 }
      - { series: 'eddy_paused{model="m"}', values: 0 0 1x70 }
      - { series: 'eddy_replica_connected{model="m"}', values: 1 1 0x10 }
      - { series: 'eddy_replicas_differing{model="m"}', values: 0 0 1x10 }
      - { series: 'eddy_kafka_up{model="m"}', values: 1 1 0x10 }
    alert_rule_test:
      - { alertname: EddyDown, eval_time: 1m, exp_alerts: [] }
      - alertname: EddyDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: { job: eddy, severity: page }
            exp_annotations:
              summary: "Eddy does not answer"
              runbook_url: docs/runbook.md#the-server-is-down
      - { alertname: EddyRefusesWrites, eval_time: 1m, exp_alerts: [] }
      - alertname: EddyRefusesWrites
        eval_time: 9m
        exp_alerts:
          - exp_labels: { model: m, severity: page }
            exp_annotations:
              summary: "m refuses writes"
              runbook_url: docs/runbook.md#writes-are-refused
              console_url: "http://localhost:7070/#/models/m"
      - { alertname: EddyIsHolding, eval_time: 1m, exp_alerts: [] }
      - alertname: EddyIsHolding
        eval_time: 9m
        exp_alerts:
          - exp_labels: { model: m, severity: ticket }
            exp_annotations:
              summary: "m has an open incident, and a version from before it answers"
              runbook_url: docs/runbook.md#an-incident-is-open
              console_url: "http://localhost:7070/#/models/m/incidents/latest"
      - { alertname: EddyIncidentOpen, eval_time: 1m, exp_alerts: [] }
      - alertname: EddyIncidentOpen
        eval_time: 9m
        exp_alerts:
          - exp_labels: { model: m, state: open, severity: ticket }
            exp_annotations:
              summary: "m has an open incident"
              runbook_url: docs/runbook.md#an-incident-is-open
              console_url: "http://localhost:7070/#/models/m/incidents/latest"
      - { alertname: EddyNeedsOperator, eval_time: 1m, exp_alerts: [] }
      - alertname: EddyNeedsOperator
        eval_time: 9m
        exp_alerts:
          - exp_labels: { model: m, state: unrepaired, severity: page }
            exp_annotations:
              summary: "m has an incident that the guard will not settle"
              runbook_url: docs/runbook.md#an-incident-needs-an-operator
              console_url: "http://localhost:7070/#/models/m/incidents/latest"
      - { alertname: EddyRepaired, eval_time: 1m, exp_alerts: [] }
      - alertname: EddyRepaired
        eval_time: 9m
        exp_alerts:
          - exp_labels: { model: m, by: guard, severity: ticket }
            exp_annotations:
              summary: "The guard has repaired m"
              runbook_url: docs/runbook.md#the-guard-took-out-good-events
              console_url: "http://localhost:7070/#/models/m/incidents/latest"
      - { alertname: EddyLosesToBaseline, eval_time: 1m, exp_alerts: [] }
      - alertname: EddyLosesToBaseline
        eval_time: 9m
        exp_alerts:
          - exp_labels: { model: m, severity: ticket }
            exp_annotations:
              summary: "m does worse than a baseline"
              runbook_url: docs/runbook.md#the-model-is-bad-and-no-incident-is-open
              console_url: "http://localhost:7070/#/models/m"
      - { alertname: EddyRejectsRows, eval_time: 1m, exp_alerts: [] }
      - alertname: EddyRejectsRows
        eval_time: 9m
        exp_alerts:
          - exp_labels: { model: m, severity: ticket }
            exp_annotations:
              summary: "m rejects more than 5% of its events"
              runbook_url: docs/runbook.md#rows-are-rejected-or-have-no-label
              console_url: "http://localhost:7070/#/models/m"
      - { alertname: EddyShedsLoad, eval_time: 1m, exp_alerts: [] }
      - alertname: EddyShedsLoad
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "Eddy turns requests away at a limit"
              runbook_url: docs/runbook.md#requests-are-turned-away
      - { alertname: EddyFellBack, eval_time: 1m, exp_alerts: [] }
      - alertname: EddyFellBack
        eval_time: 9m
        exp_alerts:
          - exp_labels: { model: m, severity: ticket }
            exp_annotations:
              summary: "m does worse than the rule, which has taken over"
              runbook_url: docs/runbook.md#a-bandit-has-fallen-back
              console_url: "http://localhost:7070/#/models/m"
      - { alertname: EddyLosesRewards, eval_time: 1m, exp_alerts: [] }
      - alertname: EddyLosesRewards
        eval_time: 9m
        exp_alerts:
          - exp_labels: { model: m, severity: ticket }
            exp_annotations:
              summary: "More than 5% of the rewards for m are late or unknown"
              runbook_url: docs/runbook.md#rewards-are-lost
              console_url: "http://localhost:7070/#/models/m"
      - { alertname: EddyIsPaused, eval_time: 30m, exp_alerts: [] }
      - alertname: EddyIsPaused
        eval_time: 70m
        exp_alerts:
          - exp_labels: { model: m, severity: ticket }
            exp_annotations:
              summary: "m has been paused for an hour"
              runbook_url: docs/runbook.md#learning-is-paused
              console_url: "http://localhost:7070/#/models/m"
      - { alertname: EddyReplicaCutOff, eval_time: 1m, exp_alerts: [] }
      - alertname: EddyReplicaCutOff
        eval_time: 9m
        exp_alerts:
          - exp_labels: { model: m, severity: page }
            exp_annotations:
              summary: "A replica of m is cut off from the shared journal"
              runbook_url: docs/runbook.md#a-replica-is-cut-off
              console_url: "http://localhost:7070/#/models/m"
      - { alertname: EddyReplicasDiffer, eval_time: 1m, exp_alerts: [] }
      - alertname: EddyReplicasDiffer
        eval_time: 9m
        exp_alerts:
          - exp_labels: { model: m, severity: page }
            exp_annotations:
              summary: "The replicas of m have different fingerprints"
              runbook_url: docs/runbook.md#replicas-differ
              console_url: "http://localhost:7070/#/models/m"
      - { alertname: EddyKafkaDown, eval_time: 1m, exp_alerts: [] }
      - alertname: EddyKafkaDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: { model: m, severity: page }
            exp_annotations:
              summary: "m cannot use its Kafka topics"
              runbook_url: docs/runbook.md#kafka-input-has-stopped
              console_url: "http://localhost:7070/#/models/m"
  # Labels come for an hour and then no more. A model that never had any is left alone.
  - interval: 1h
    input_series:
      - { series: 'eddy_labels_total{model="m",outcome="accepted"}', values: 0 100x30 }
      - { series: 'eddy_labels_total{model="other",outcome="accepted"}', values: 0x31 }
    alert_rule_test:
      - { alertname: EddyLabelsStopped, eval_time: 20h, exp_alerts: [] }
      - alertname: EddyLabelsStopped
        eval_time: 30h
        exp_alerts:
          - exp_labels: { model: m, outcome: accepted, severity: ticket }
            exp_annotations:
              summary: "No label has come for m in 26 hours"
              runbook_url: docs/runbook.md#labels-have-stopped
              console_url: "http://localhost:7070/#/models/m"
