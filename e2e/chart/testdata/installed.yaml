tls: {source: CertManager}
operator: {poll: 500ms}
cluster:
  defaultKeyspaceReplicas: 1
  controller: {replicas: 1}
  pools:
    - name: main
      nodes: 1
      agent: {skipProfiling: true}
      tiers: [{name: disk, size: 1Gi}]
monitoring:
  serviceMonitor: {enabled: true, labels: {release: prometheus}}
  rules: {enabled: true}
  dashboards: {enabled: true}
