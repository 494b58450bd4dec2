# For `promtool test rules`. Each alert meets a "bad" node or cluster and a "good" one. It must wait
# out its time, and then fire for the bad one alone.
rule_files: [kaiso.rules.yaml]
tests:
  - name: KaisoNoController
    interval: 1m
    input_series:
      - {series: 'kaiso_process_ready{namespace="bad"}', values: 1+0x90}
      - {series: 'kaiso_process_ready{namespace="good"}', values: 1+0x90}
      - {series: 'kaiso_controller_leading{namespace="bad"}', values: 0+0x90}
      - {series: 'kaiso_controller_leading{namespace="good"}', values: 1+0x90}
    alert_rule_test: [{alertname: KaisoNoController, eval_time: 4m}]
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="KaisoNoController", alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{namespace="bad"}', value: 1}]
  - name: KaisoPlanningFails
    interval: 1m
    input_series:
      - {series: 'kaiso_controller_failing{namespace="bad"}', values: 1+0x90}
      - {series: 'kaiso_controller_failing{namespace="good"}', values: 0+0x90}
    alert_rule_test: [{alertname: KaisoPlanningFails, eval_time: 4m}]
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="KaisoPlanningFails", alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{namespace="bad"}', value: 1}]
  - name: KaisoNodeDown
    interval: 1m
    input_series:
      - {series: 'kaiso_cluster_node_up{kaiso_node_name="bad"}', values: 0+0x90}
      - {series: 'kaiso_cluster_node_up{kaiso_node_name="good"}', values: 1+0x90}
    alert_rule_test: [{alertname: KaisoNodeDown, eval_time: 1m}]
    promql_expr_test:
      - expr: count by (kaiso_node_name) (ALERTS{alertname="KaisoNodeDown", alertstate="firing"})
        eval_time: 4m
        exp_samples: [{labels: '{kaiso_node_name="bad"}', value: 1}]
  - name: KaisoShardsLeaderless
    interval: 1m
    input_series:
      - {series: 'kaiso_cluster_shards{namespace="bad", kaiso_state="leaderless"}', values: 2+0x90}
      - {series: 'kaiso_cluster_shards{namespace="good", kaiso_state="leaderless"}', values: 0+0x90}
    alert_rule_test: [{alertname: KaisoShardsLeaderless, eval_time: 0m}]
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="KaisoShardsLeaderless", alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{namespace="bad"}', value: 1}]
  - name: KaisoShardsDegraded
    interval: 1m
    input_series:
      - {series: 'kaiso_cluster_shards{namespace="bad", kaiso_state="degraded"}', values: 2+0x90}
      - {series: 'kaiso_cluster_shards{namespace="good", kaiso_state="degraded"}', values: 0+0x90}
    alert_rule_test: [{alertname: KaisoShardsDegraded, eval_time: 29m}]
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="KaisoShardsDegraded", alertstate="firing"})
        eval_time: 32m
        exp_samples: [{labels: '{namespace="bad"}', value: 1}]
  - name: KaisoScrubOverdue
    interval: 1m
    input_series:
      - {series: 'kaiso_cluster_scrub_overdue{namespace="bad"}', values: 3+0x90}
      - {series: 'kaiso_cluster_scrub_overdue{namespace="good"}', values: 0+0x90}
    alert_rule_test: [{alertname: KaisoScrubOverdue, eval_time: 59m}]
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="KaisoScrubOverdue", alertstate="firing"})
        eval_time: 62m
        exp_samples: [{labels: '{namespace="bad"}', value: 1}]
  - name: KaisoRolloutHalted
    interval: 1m
    input_series:
      - {series: 'kaiso_rollout_status{namespace="bad", kaiso_state="halted"}', values: 1+0x90}
      - {series: 'kaiso_rollout_status{namespace="good", kaiso_state="halted"}', values: 0+0x90}
    alert_rule_test: [{alertname: KaisoRolloutHalted, eval_time: 4m}]
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="KaisoRolloutHalted", alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{namespace="bad"}', value: 1}]
  - name: KaisoSchemeNotInForce
    interval: 1m
    input_series:
      - {series: 'kaiso_cluster_scheme_version{kaiso_node_name="bad", kaiso_state="wanted"}', values: 5+0x90}
      - {series: 'kaiso_cluster_scheme_version{kaiso_node_name="good", kaiso_state="wanted"}', values: 5+0x90}
      - {series: 'kaiso_cluster_scheme_version{kaiso_node_name="bad", kaiso_state="in_force"}', values: 4+0x90}
      - {series: 'kaiso_cluster_scheme_version{kaiso_node_name="good", kaiso_state="in_force"}', values: 5+0x90}
    alert_rule_test: [{alertname: KaisoSchemeNotInForce, eval_time: 9m}]
    promql_expr_test:
      - expr: count by (kaiso_node_name) (ALERTS{alertname="KaisoSchemeNotInForce", alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{kaiso_node_name="bad"}', value: 1}]
  - name: KaisoNotReady
    interval: 1m
    input_series:
      - {series: 'kaiso_process_ready{kaiso_node_name="bad"}', values: 0+0x90}
      - {series: 'kaiso_process_ready{kaiso_node_name="good"}', values: 1+0x90}
    alert_rule_test: [{alertname: KaisoNotReady, eval_time: 9m}]
    promql_expr_test:
      - expr: count by (kaiso_node_name) (ALERTS{alertname="KaisoNotReady", alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{kaiso_node_name="bad"}', value: 1}]
  - name: KaisoNodeSick
    interval: 1m
    input_series:
      - {series: 'kaiso_node_sick{kaiso_node_name="bad"}', values: 1+0x90}
      - {series: 'kaiso_node_sick{kaiso_node_name="good"}', values: 0+0x90}
    alert_rule_test: [{alertname: KaisoNodeSick, eval_time: 0m}]
    promql_expr_test:
      - expr: count by (kaiso_node_name) (ALERTS{alertname="KaisoNodeSick", alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{kaiso_node_name="bad"}', value: 1}]
  - name: KaisoDeviceUnwell
    interval: 1m
    input_series:
      - {series: 'kaiso_device_status{kaiso_node_name="bad", kaiso_state="slow"}', values: 1+0x90}
      - {series: 'kaiso_device_status{kaiso_node_name="good", kaiso_state="slow"}', values: 0+0x90}
      - {series: 'kaiso_device_status{kaiso_node_name="good", kaiso_state="active"}', values: 1+0x90}
    alert_rule_test: [{alertname: KaisoDeviceUnwell, eval_time: 9m}]
    promql_expr_test:
      - expr: count by (kaiso_node_name) (ALERTS{alertname="KaisoDeviceUnwell", alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{kaiso_node_name="bad"}', value: 1}]
  - name: KaisoReplicaDamaged
    interval: 1m
    input_series:
      - {series: 'kaiso_replica_damaged{kaiso_node_name="bad"}', values: 1+0x90}
      - {series: 'kaiso_replica_damaged{kaiso_node_name="good"}', values: 0+0x90}
    alert_rule_test: [{alertname: KaisoReplicaDamaged, eval_time: 29m}]
    promql_expr_test:
      - expr: count by (kaiso_node_name) (ALERTS{alertname="KaisoReplicaDamaged", alertstate="firing"})
        eval_time: 32m
        exp_samples: [{labels: '{kaiso_node_name="bad"}', value: 1}]
  - name: KaisoNodeFull
    interval: 1m
    input_series:
      - {series: 'kaiso_node_full{kaiso_node_name="bad"}', values: 1+0x90}
      - {series: 'kaiso_node_full{kaiso_node_name="good"}', values: 0+0x90}
    alert_rule_test: [{alertname: KaisoNodeFull, eval_time: 0m}]
    promql_expr_test:
      - expr: count by (kaiso_node_name) (ALERTS{alertname="KaisoNodeFull", alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{kaiso_node_name="bad"}', value: 1}]
  - name: KaisoNodeFilling
    interval: 1m
    input_series:
      - {series: 'kaiso_tier_usage_bytes{kaiso_node_name="bad", kaiso_tier_use="data"}', values: 90+0x90}
      - {series: 'kaiso_tier_usage_bytes{kaiso_node_name="good", kaiso_tier_use="data"}', values: 50+0x90}
      - {series: 'kaiso_tier_usage_bytes{kaiso_node_name="bad", kaiso_tier_use="cache"}', values: 0+0x90}
      - {series: 'kaiso_tier_usage_bytes{kaiso_node_name="good", kaiso_tier_use="cache"}', values: 49+0x90}
      - {series: 'kaiso_tier_limit_bytes{kaiso_node_name="bad", kaiso_tier_role="data"}', values: 100+0x90}
      - {series: 'kaiso_tier_limit_bytes{kaiso_node_name="good", kaiso_tier_role="data"}', values: 100+0x90}
      - {series: 'kaiso_tier_limit_bytes{kaiso_node_name="bad", kaiso_tier_role="cache"}', values: 500+0x90}
      - {series: 'kaiso_tier_limit_bytes{kaiso_node_name="good", kaiso_tier_role="cache"}', values: 0+0x90}
    alert_rule_test: [{alertname: KaisoNodeFilling, eval_time: 29m}]
    promql_expr_test:
      - expr: count by (kaiso_node_name) (ALERTS{alertname="KaisoNodeFilling", alertstate="firing"})
        eval_time: 32m
        exp_samples: [{labels: '{kaiso_node_name="bad"}', value: 1}]
  - name: KaisoCertificateExpiring
    interval: 1m
    input_series:
      - {series: 'kaiso_certificate_expiry_timestamp_seconds{kaiso_node_name="bad"}', values: 86400+0x90}
      - {series: 'kaiso_certificate_expiry_timestamp_seconds{kaiso_node_name="good"}', values: 864000+0x90}
    alert_rule_test: [{alertname: KaisoCertificateExpiring, eval_time: 9m}]
    promql_expr_test:
      - expr: count by (kaiso_node_name) (ALERTS{alertname="KaisoCertificateExpiring", alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{kaiso_node_name="bad"}', value: 1}]
  - name: KaisoCallsFailing
    interval: 1m
    input_series:
      - {series: 'kaiso_server_calls_total{kaiso_node_name="bad"}', values: 0+900x90}
      - {series: 'kaiso_server_calls_total{kaiso_node_name="bad", error_type="unavailable"}', values: 0+100x90}
      - {series: 'kaiso_server_calls_total{kaiso_node_name="good", error_type="unavailable"}', values: 0+1x90}
      - {series: 'kaiso_server_calls_total{kaiso_node_name="good", error_type="condition_failed"}', values: 0+900x90}
    alert_rule_test: [{alertname: KaisoCallsFailing, eval_time: 9m}]
    promql_expr_test:
      - expr: count by (kaiso_node_name) (ALERTS{alertname="KaisoCallsFailing", alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{kaiso_node_name="bad"}', value: 1}]
  - name: KaisoCallsRefused
    interval: 1m
    input_series:
      - {series: 'kaiso_server_calls_total{kaiso_node_name="bad"}', values: 0+900x90}
      - {series: 'kaiso_server_calls_total{kaiso_node_name="bad", error_type="overloaded"}', values: 0+100x90}
      - {series: 'kaiso_server_calls_total{kaiso_node_name="good"}', values: 0+900x90}
      - {series: 'kaiso_server_calls_total{kaiso_node_name="good", error_type="overloaded"}', values: 0+10x90}
    alert_rule_test: [{alertname: KaisoCallsRefused, eval_time: 14m}]
    promql_expr_test:
      - expr: count by (kaiso_node_name) (ALERTS{alertname="KaisoCallsRefused", alertstate="firing"})
        eval_time: 17m
        exp_samples: [{labels: '{kaiso_node_name="bad"}', value: 1}]
  - name: KaisoCallsSlow
    interval: 1m
    input_series:
      - {series: 'kaiso_server_call_duration_seconds_bucket{kaiso_node_name="bad", db_operation_name="get", le="0.25"}', values: 0+900x90}
      - {series: 'kaiso_server_call_duration_seconds_bucket{kaiso_node_name="bad", db_operation_name="get", le="0.5"}', values: 0+1000x90}
      - {series: 'kaiso_server_call_duration_seconds_bucket{kaiso_node_name="bad", db_operation_name="get", le="+Inf"}', values: 0+1000x90}
      - {series: 'kaiso_server_call_duration_seconds_bucket{kaiso_node_name="good", db_operation_name="get", le="0.25"}', values: 0+999x90}
      - {series: 'kaiso_server_call_duration_seconds_bucket{kaiso_node_name="good", db_operation_name="get", le="0.5"}', values: 0+1000x90}
      - {series: 'kaiso_server_call_duration_seconds_bucket{kaiso_node_name="good", db_operation_name="get", le="+Inf"}', values: 0+1000x90}
    alert_rule_test: [{alertname: KaisoCallsSlow, eval_time: 14m}]
    promql_expr_test:
      - expr: count by (kaiso_node_name) (ALERTS{alertname="KaisoCallsSlow", alertstate="firing"})
        eval_time: 17m
        exp_samples: [{labels: '{kaiso_node_name="bad"}', value: 1}]
  - name: KaisoWritesStalled
    interval: 1m
    input_series:
      - {series: 'kaiso_engine_stall_time_seconds_total{kaiso_node_name="bad"}', values: 0+60x90}
      - {series: 'kaiso_engine_stall_time_seconds_total{kaiso_node_name="good"}', values: 0+1x90}
    alert_rule_test: [{alertname: KaisoWritesStalled, eval_time: 14m}]
    promql_expr_test:
      - expr: count by (kaiso_node_name) (ALERTS{alertname="KaisoWritesStalled", alertstate="firing"})
        eval_time: 17m
        exp_samples: [{labels: '{kaiso_node_name="bad"}', value: 1}]
  - name: KaisoReplicaLagging
    interval: 1m
    input_series:
      - {series: 'kaiso_replica_lag{kaiso_node_name="bad", kaiso_replica_stage="apply"}', values: 500+0x90}
      - {series: 'kaiso_replica_lag{kaiso_node_name="good", kaiso_replica_stage="apply"}', values: 3+0x90}
      - {series: 'kaiso_replica_lag{kaiso_node_name="bad", kaiso_replica_stage="replicate"}', values: 0+0x90}
      - {series: 'kaiso_replica_lag{kaiso_node_name="good", kaiso_replica_stage="replicate"}', values: 500+0x90}
    alert_rule_test: [{alertname: KaisoReplicaLagging, eval_time: 9m}]
    promql_expr_test:
      - expr: count by (kaiso_node_name) (ALERTS{alertname="KaisoReplicaLagging", alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{kaiso_node_name="bad"}', value: 1}]
