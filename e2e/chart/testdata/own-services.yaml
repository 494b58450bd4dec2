# An etcd, issuers and definitions that are the user's to keep.
image: {repository: "example.com:5000/kaiso", tag: "1.2", pullSecrets: [{name: registry}]}
tls:
  source: CertManager
  certManager:
    clusterIssuer: {name: vault, kind: ClusterIssuer}
    clientIssuer: {name: people}
etcd:
  endpoints: ["etcd.example.com:2379"]
operator:
  upgradeCRDs: false
  nodeSelector: {role: system}
  tolerations: [{key: system, operator: Exists}]
  priorityClassName: high
monitoring:
  serviceMonitor: {enabled: true}
