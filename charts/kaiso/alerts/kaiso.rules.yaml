# Prometheus alert rules. docs/alerts.md says what to do about each.
# A cluster is told from another by the label "namespace", if there is one.
groups:
  - name: kaiso-cluster
    rules:
      - alert: KaisoNoController
        expr: count by (namespace) (kaiso_process_ready) unless on (namespace) kaiso_controller_leading == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'No controller leads, so nothing is repaired, split or tuned.'
          runbook: docs/alerts.md#kaisonocontroller
      - alert: KaisoPlanningFails
        expr: max by (namespace) (kaiso_controller_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The controller cannot plan.'
          runbook: docs/alerts.md#kaisoplanningfails
      - alert: KaisoNodeDown
        expr: max by (namespace, kaiso_node_name, kaiso_node_id) (kaiso_cluster_node_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: 'Node {{ $labels.kaiso_node_name }} is down, or cut off from etcd.'
          runbook: docs/alerts.md#kaisonodedown
      - alert: KaisoShardsLeaderless
        expr: max by (namespace) (kaiso_cluster_shards{kaiso_state="leaderless"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value }} shards have no leader, so their keys cannot be read or written.'
          runbook: docs/alerts.md#kaisoshardsleaderless
      - alert: KaisoShardsDegraded
        expr: max by (namespace) (kaiso_cluster_shards{kaiso_state="degraded"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} shards have fewer sound replicas than their keyspace asks for.'
          runbook: docs/alerts.md#kaisoshardsdegraded
      - alert: KaisoScrubOverdue
        expr: max by (namespace) (kaiso_cluster_scrub_overdue) > 0
        for: 60m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} shards have gone two periods without a scrub.'
          runbook: docs/alerts.md#kaisoscruboverdue
      - alert: KaisoRolloutHalted
        expr: max by (namespace, kaiso_policy_name) (kaiso_rollout_status{kaiso_state="halted"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The rollout of policy {{ $labels.kaiso_policy_name }} hurt some nodes, and has stopped.'
          runbook: docs/alerts.md#kaisorollouthalted
      - alert: KaisoSchemeNotInForce
        expr: >-
          max by (namespace, kaiso_node_name, kaiso_node_id) (kaiso_cluster_scheme_version{kaiso_state="wanted"})
          > max by (namespace, kaiso_node_name, kaiso_node_id) (kaiso_cluster_scheme_version{kaiso_state="in_force"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Node {{ $labels.kaiso_node_name }} has not put its latest scheme in force.'
          runbook: docs/alerts.md#kaisoschemenotinforce
  - name: kaiso-nodes
    rules:
      - alert: KaisoNotReady
        expr: kaiso_process_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} runs, but serves no calls.'
          runbook: docs/alerts.md#kaisonotready
      - alert: KaisoNodeSick
        expr: kaiso_node_sick == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'A data device or the commit log of {{ $labels.kaiso_node_name }} hangs or fails.'
          runbook: docs/alerts.md#kaisonodesick
      - alert: KaisoDeviceUnwell
        expr: kaiso_device_status{kaiso_state=~"slow|failed"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Device {{ $labels.kaiso_device_id }} of tier {{ $labels.kaiso_tier_name }} on {{ $labels.kaiso_node_name }} is {{ $labels.kaiso_state }}.'
          runbook: docs/alerts.md#kaisodeviceunwell
      - alert: KaisoReplicaDamaged
        expr: kaiso_replica_damaged > 0
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.kaiso_node_name }} has damaged replicas that have not been repaired.'
          runbook: docs/alerts.md#kaisoreplicadamaged
      - alert: KaisoNodeFull
        expr: kaiso_node_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.kaiso_node_name }} has no room for more values.'
          runbook: docs/alerts.md#kaisonodefull
      - alert: KaisoNodeFilling
        expr: >-
          sum by (namespace, kaiso_node_name) (kaiso_tier_usage_bytes{kaiso_tier_use=~"data|log"})
          / sum by (namespace, kaiso_node_name) (kaiso_tier_limit_bytes{kaiso_tier_role="data"}) > 0.85
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: 'The data tiers of {{ $labels.kaiso_node_name }} are {{ $value | humanizePercentage }} full.'
          runbook: docs/alerts.md#kaisonodefilling
      - alert: KaisoCertificateExpiring
        expr: kaiso_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The certificate of {{ $labels.instance }} ends within a week.'
          runbook: docs/alerts.md#kaisocertificateexpiring
  - name: kaiso-calls
    rules:
      - alert: KaisoCallsFailing
        expr: >-
          sum by (namespace, kaiso_node_name) (rate(kaiso_server_calls_total{error_type=~"unavailable|deadline_exceeded|no_space|corrupt|internal"}[5m]))
          / sum by (namespace, kaiso_node_name) (rate(kaiso_server_calls_total[5m])) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls to {{ $labels.kaiso_node_name }} fail.'
          runbook: docs/alerts.md#kaisocallsfailing
      - alert: KaisoCallsRefused
        expr: >-
          sum by (namespace, kaiso_node_name) (rate(kaiso_server_calls_total{error_type="overloaded"}[5m]))
          / sum by (namespace, kaiso_node_name) (rate(kaiso_server_calls_total[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.kaiso_node_name }} refuses {{ $value | humanizePercentage }} of its calls as overloaded.'
          runbook: docs/alerts.md#kaisocallsrefused
      - alert: KaisoCallsSlow
        expr: >-
          histogram_quantile(0.99, sum by (namespace, kaiso_node_name, le) (
          rate(kaiso_server_call_duration_seconds_bucket{db_operation_name=~"get|put|delete|increment|touch"}[5m]))) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'One in a hundred calls to single keys on {{ $labels.kaiso_node_name }} takes over {{ $value | humanizeDuration }}.'
          runbook: docs/alerts.md#kaisocallsslow
      - alert: KaisoWritesStalled
        expr: sum by (namespace, kaiso_node_name, kaiso_stall_cause) (rate(kaiso_engine_stall_time_seconds_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Writes on {{ $labels.kaiso_node_name }} keep waiting for {{ $labels.kaiso_stall_cause }}.'
          runbook: docs/alerts.md#kaisowritesstalled
      - alert: KaisoReplicaLagging
        expr: kaiso_replica_lag{kaiso_replica_stage="replicate"} > 10000 or kaiso_replica_lag{kaiso_replica_stage="apply"} > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.kaiso_node_name }} is {{ $value }} entries behind at the stage "{{ $labels.kaiso_replica_stage }}".'
          runbook: docs/alerts.md#kaisoreplicalagging
