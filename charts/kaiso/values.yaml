# One image holds the operator, the controller, the agent, etcd and the command line.
image:
  # Where you pushed what `make image` built.
  repository: kaiso
  # Empty means the chart's appVersion. A new one rolls through the agents, one at a time.
  tag: ""
  pullPolicy: IfNotPresent
  # Each as {name: SECRET}.
  pullSecrets: []

# The spec of the KaisoCluster, less image, etcd and tls. `kubectl explain kaisocluster.spec` has every field.
cluster:
  # A pool is a set of like nodes, with their tiers from the fastest. examples/ has three with several tiers.
  pools:
    - name: main
      nodes: 3
      resources:
        requests: {cpu: "1", memory: 4Gi}
        limits: {memory: 4Gi}
      tiers:
        - {name: disk, size: 100Gi}
  controller:
    replicas: 2
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 1Gi}
  # Retain keeps the volumes, etcd's too, when the release is uninstalled. Delete does not.
  deletionPolicy: Retain

tls:
  # Who makes the certificates: Operator, CertManager, or External for Secrets of your own.
  # With Disabled, whoever reaches a port may do anything.
  source: Operator
  certManager:
    # Two issuers with different CAs, each as {name, kind, group}. For one left empty, the chart makes a CA.
    clusterIssuer: {}
    clientIssuer: {}
    # How long a certificate lasts. Processes take a renewed one without a restart.
    duration: 2160h

etcd:
  # An etcd of your own, as HOST:PORT of each member. If empty, the chart runs three members, as set below.
  endpoints: []
  # Empty means the default class. It and the size are fixed at installation.
  storageClassName: ""
  size: 8Gi
  # Lets members share a machine, which then takes the quorum with it.
  shareMachines: false
  resources:
    requests: {cpu: 200m, memory: 512Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

operator:
  # One leads, and the others stand by. Serving does not depend on it.
  replicas: 1
  # How often it asks the cluster for its state: 100ms to 1m.
  poll: 5s
  # Runs a Job that brings the resource definitions up to date before each installation and upgrade.
  # Turn it off if you apply crds/ yourself.
  upgradeCRDs: true
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

# Limits who may connect to the release's pods. The lists hold the peers of a NetworkPolicy's `from`.
networkPolicy:
  enabled: true
  # May call the API and open the dashboard. By default, every pod of the release's namespace.
  clients:
    - podSelector: {}
  # May read metrics.
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

# The first two need the Prometheus operator. The labels are those by which your Prometheus or Grafana selects.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  rules:
    enabled: false
    labels: {}
  dashboards:
    enabled: false
    labels: {grafana_dashboard: "1"}
