{{- /* A peer: the release's pods of the components that follow the root context. */}}
{{- define "kaiso.pods" -}}
matchLabels:
  {{- include "kaiso.selector" (slice . 0 1) | nindent 2 }}
{{- with rest . }}
matchExpressions:
  - {key: app.kubernetes.io/component, operator: In, values: {{ toJson . }}}
{{- end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
# It selects every pod of the release, so whatever no policy allows is refused.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kaiso.metadata" (list . "network" "metrics") | nindent 2 }}
spec:
  podSelector:
    {{- include "kaiso.pods" (list .) | nindent 4 }}
  policyTypes: [Ingress]
  {{- with .Values.networkPolicy.scrapers }}
  ingress:
    - ports: [{port: metrics}]
      from: {{ toJson . }}
  {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kaiso.metadata" (list . "network" "api") | nindent 2 }}
spec:
  podSelector:
    {{- include "kaiso.pods" (list . "agent" "controller") | nindent 4 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7400}, {port: 7399}, {port: 7480}]
      from:
        # Of any release here, since the operator that leads serves the whole namespace.
        - podSelector: {matchLabels: {app.kubernetes.io/name: kaiso, app.kubernetes.io/component: operator}}
        - podSelector:
            {{- include "kaiso.pods" (list . "agent" "controller" "backup") | nindent 12 }}
        {{- range .Values.networkPolicy.clients }}
        - {{ toJson . }}
        {{- end }}
{{- if not .Values.etcd.endpoints }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kaiso.metadata" (list . "network" "etcd") | nindent 2 }}
spec:
  podSelector:
    {{- include "kaiso.pods" (list . "etcd") | nindent 4 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 2379}]
      from:
        - podSelector:
            {{- include "kaiso.pods" (list . "agent" "controller" "etcd") | nindent 12 }}
    - ports: [{port: 2380}]
      from:
        - podSelector:
            {{- include "kaiso.pods" (list . "etcd") | nindent 12 }}
{{- end }}
{{- end }}
