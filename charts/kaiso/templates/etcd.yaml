{{- if not .Values.etcd.endpoints }}
{{- $part := list . "etcd" }}
{{- $domain := include "kaiso.domain" (list . "-etcd") }}
{{- $secure := include "kaiso.secure" . }}
{{- $scheme := empty $secure | ternary "http" "https" }}
{{- $members := list }}
{{- range until 3 }}
{{- $name := printf "%s-etcd-%d" $.Release.Name . }}
{{- $members = append $members (printf "%s=%s://%s.%s:2380" $name $scheme $name $domain) }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "kaiso.metadata" $part | nindent 2 }}
spec:
  replicas: 3
  serviceName: {{ .Release.Name }}-etcd
  # No member is ready until a second one runs.
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: {{ .Values.cluster.deletionPolicy | default "Retain" }}
  selector:
    matchLabels:
      {{- include "kaiso.selector" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kaiso.selector" $part | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "kaiso.pod" $part | nindent 6 }}
      {{- include "kaiso.spread" $part | nindent 6 }}
      {{- if not .Values.etcd.shareMachines }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- include "kaiso.selector" $part | nindent 18 }}
      {{- end }}
      containers:
        - name: etcd
          command: [kaiso-etcd]
          args:
            - --listen-client-urls={{ $scheme }}://0.0.0.0:2379
            - --listen-peer-urls={{ $scheme }}://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --initial-cluster-token={{ $domain }}
            - --enable-grpc-gateway=false
            # The controller compacts too, but reports keep coming while it is away.
            - --auto-compaction-retention=10m
            {{- if $secure }}
            - --tls-min-version=TLS1.3
            - --client-cert-auth
            - --peer-client-cert-auth
            - --peer-cert-file=$(ETCD_CERT_FILE)
            - --peer-key-file=$(ETCD_KEY_FILE)
            - --peer-trusted-ca-file=$(ETCD_TRUSTED_CA_FILE)
            # A peer is known by its certificate, not by a reverse look-up of an address that DNS may not have yet.
            - --peer-cert-allowed-hostname={{ $domain }}
            - --peer-skip-client-san-verification
            {{- end }}
          # kaiso-etcd reads these too, to replace a member whose volume is empty.
          env:
            - {name: ETCD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: ETCD_DATA_DIR, value: /var/lib/etcd/data}
            - {name: ETCD_INITIAL_CLUSTER, value: {{ join "," $members | quote }}}
            - {name: ETCD_ADVERTISE_CLIENT_URLS, value: "{{ $scheme }}://$(ETCD_NAME).{{ $domain }}:2379"}
            - {name: ETCD_INITIAL_ADVERTISE_PEER_URLS, value: "{{ $scheme }}://$(ETCD_NAME).{{ $domain }}:2380"}
            {{- if $secure }}
            - {name: ETCD_CERT_FILE, value: /etc/kaiso/tls/tls.crt}
            - {name: ETCD_KEY_FILE, value: /etc/kaiso/tls/tls.key}
            - {name: ETCD_TRUSTED_CA_FILE, value: /etc/kaiso/tls/ca.crt}
            {{- end }}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          startupProbe: {httpGet: {path: /livez, port: metrics}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /livez, port: metrics}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5, periodSeconds: 5}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            {{- if $secure }}
            - {name: tls, mountPath: /etc/kaiso/tls, readOnly: true}
            {{- end }}
          {{- include "kaiso.container" $part | nindent 10 }}
      {{- if $secure }}
      volumes:
        - {name: tls, secret: {secretName: {{ .Release.Name }}-etcd-tls, defaultMode: 0440}}
      {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.etcd.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ .Values.etcd.size }}}}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "kaiso.metadata" $part | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "kaiso.selector" $part | nindent 4 }}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
    - {name: metrics, port: 2381}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "kaiso.metadata" $part | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "kaiso.selector" $part | nindent 6 }}
{{- end }}
