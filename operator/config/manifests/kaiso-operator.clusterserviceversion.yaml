# `make bundle` adds the version, the image, the roles, the definitions and the samples.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  annotations:
    capabilities: Seamless Upgrades
    categories: Database
    description: A key-value service on tiered storage
spec:
  displayName: Kaiso
  description: |
    Kaiso is a distributed key-value service for machines with mixed storage. The operator runs its controllers and
    agents, grows, shrinks and upgrades them, and applies keyspaces, tier policies and backups.

    A KaisoCluster needs an etcd of its own, which this bundle does not install.
  keywords: [key-value, database, tiered storage]
  maturity: alpha
  minKubeVersion: 1.30.0
  provider: {name: Kaiso}
  icon:
    - mediatype: image/svg+xml
      base64data: PHN2ZyB4bWxucz0iaHR0cDovL3d3dy53My5vcmcvMjAwMC9zdmciIHZpZXdCb3g9IjAgMCA4IDgiPjxwYXRoIGQ9Ik0zIDFoMnYxSDN6TTIgM2g0djFIMnpNMSA1aDZ2MkgxeiIgZmlsbD0iIzJhNiIvPjwvc3ZnPg==
  installModes:
    - {type: OwnNamespace, supported: true}
    - {type: SingleNamespace, supported: false}
    - {type: MultiNamespace, supported: false}
    - {type: AllNamespaces, supported: false}
  install:
    strategy: deployment
    spec:
      deployments:
        - name: kaiso-operator
          spec:
            selector:
              matchLabels: &labels {app.kubernetes.io/name: kaiso, app.kubernetes.io/component: operator}
            template:
              metadata: {labels: *labels}
              spec:
                serviceAccountName: kaiso-operator
                securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
                containers:
                  - name: operator
                    command: [kaiso-operator, "--health-listen=:8081"]
                    env:
                      - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
                    livenessProbe: {httpGet: {path: /healthz, port: 8081}, initialDelaySeconds: 15}
                    readinessProbe: {httpGet: {path: /readyz, port: 8081}}
                    resources:
                      requests: {cpu: 50m, memory: 128Mi}
                      limits: {memory: 512Mi}
                    securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
