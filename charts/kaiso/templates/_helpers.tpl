{{/* Most of these take a list: the root context, then a component. */}}

{{- define "kaiso.selector" -}}
app.kubernetes.io/name: kaiso
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- range rest . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "kaiso.labels" -}}
{{- $root := first . -}}
{{ include "kaiso.selector" . }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" }}
{{- end }}

{{/* A third item names the object, if the component does not. */}}
{{- define "kaiso.metadata" -}}
{{- $root := first . -}}
name: {{ $root.Release.Name }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "kaiso.labels" (slice . 0 2) | nindent 2 }}
{{- end }}

{{- define "kaiso.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "kaiso.secure" -}}
{{ if ne .Values.tls.source "Disabled" }}true{{ end }}
{{- end }}

{{/* The domain of a Service, whose suffix is the second item. */}}
{{- define "kaiso.domain" -}}
{{ (first .).Release.Name }}{{ last . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{/* What all pods share. The component is also the section of the values. */}}
{{- define "kaiso.pod" -}}
{{- $root := first . -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $field, $value := pick (get $root.Values (last .)) "nodeSelector" "tolerations" "priorityClassName" }}
{{- with $value }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "kaiso.container" -}}
{{- $root := first . -}}
image: {{ include "kaiso.image" $root | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
resources: {{ (get $root.Values (last .)).resources | default dict | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* It is a wish, since machines without the label would fail a rule. */}}
{{- define "kaiso.spread" -}}
topologySpreadConstraints:
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "kaiso.selector" . | nindent 8 }}
{{- end }}

{{/* Binds the role of a kind, the third item, to the component's service account. */}}
{{- define "kaiso.binding" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ last . }}, name: {{ include "kaiso.role" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ (first .).Release.Name }}-{{ index . 1 }}, namespace: {{ (first .).Release.Namespace | quote }}}
{{- end }}

{{- define "kaiso.role" -}}
{{ printf "kaiso:%s:%s:%s" (first .).Release.Namespace (first .).Release.Name (index . 1) | quote }}
{{- end }}
