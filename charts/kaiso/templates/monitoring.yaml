{{- /* Takes the root context, a name, and the user's labels. */}}
{{- define "kaiso.monitoring" -}}
{{- $metadata := include "kaiso.metadata" (list (first .) "monitoring" (index . 1)) | fromYaml }}
{{- set $metadata "labels" (merge (dict) (last . | default dict) $metadata.labels) | toYaml }}
{{- end }}

{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
{{- /* The Service that each component's certificate names, if it serves its metrics with one. */}}
{{- $components := dict "agent" (include "kaiso.domain" (list $ "")) "controller" (include "kaiso.domain" (list $ "-controller")) "operator" "" }}
{{- if not $.Values.etcd.endpoints }}
{{- $_ := set $components "etcd" "" }}
{{- end }}
{{- $monitor := . }}
{{- range $component, $serverName := $components }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "kaiso.monitoring" (list $ $component $monitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "kaiso.selector" (list $ $component) | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $monitor.interval }}
      # A pod keeps its name, but not its address.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
      {{- if and $serverName (include "kaiso.secure" $) }}
      scheme: https
      tlsConfig:
        serverName: {{ $serverName }}
        ca: {secret: {name: {{ $.Release.Name }}-{{ $component }}-tls, key: ca.crt}}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- if .Values.monitoring.rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "kaiso.monitoring" (list . "alerts" .Values.monitoring.rules.labels) | nindent 2 }}
spec:
  {{- .Files.Get "alerts/kaiso.rules.yaml" | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kaiso.monitoring" (list . "dashboards" .Values.monitoring.dashboards.labels) | nindent 2 }}
data:
  {{- /* Grafana's sidecar puts the files of all ConfigMaps in one folder. */}}
  {{- range $path, $file := .Files.Glob "dashboards/*.json" }}
  kaiso-{{ base $path | trimPrefix "kaiso-" }}: {{ toString $file | toJson }}
  {{- end }}
{{- end }}
