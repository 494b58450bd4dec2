{{- $part := list . "operator" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kaiso.metadata" $part | nindent 2 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels:
      {{- include "kaiso.selector" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kaiso.selector" $part | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-operator
      {{- include "kaiso.pod" $part | nindent 6 }}
      {{- include "kaiso.spread" $part | nindent 6 }}
      containers:
        - name: operator
          command: [kaiso-operator]
          args:
            - --poll={{ .Values.operator.poll }}
            - --metrics-listen=0.0.0.0:7490
            - --health-listen=0.0.0.0:8081
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports:
            - {name: metrics, containerPort: 7490}
            - {name: health, containerPort: 8081}
          startupProbe: {httpGet: {path: /healthz, port: health}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: health}, timeoutSeconds: 5}
          {{- include "kaiso.container" $part | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "kaiso.metadata" $part | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "kaiso.selector" $part | nindent 4 }}
  ports:
    - {name: metrics, port: 7490}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kaiso.metadata" $part | nindent 2 }}
{{- range regexSplit "(?m)^---$" (.Files.Get "files/role.yaml") -1 }}
{{- $role := fromYaml . }}
{{- if $role.kind }}
{{- range $kind := list $role.kind (print $role.kind "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "kaiso.role" $part }}
  {{- if eq $role.kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "kaiso.labels" $part | nindent 4 }}
{{- if eq $kind $role.kind }}
rules:
  {{- toYaml $role.rules | nindent 2 }}
{{- else }}
{{ include "kaiso.binding" (append $part $role.kind) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
