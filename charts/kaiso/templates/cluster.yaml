{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,28}[a-z0-9])?$" .Release.Name) }}
{{- fail (printf "the release's name %q starts the names of pods and Services: use up to 30 lower-case letters, digits and dashes, with a letter first" .Release.Name) }}
{{- end }}
apiVersion: kaiso.dev/v1alpha1
kind: KaisoCluster
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kaiso.labels" (list .) | nindent 4 }}
spec:
  image: {{ include "kaiso.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  {{- with .Values.image.pullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  tls: {{ eq .Values.tls.source "CertManager" | ternary "External" .Values.tls.source }}
  etcd:
    endpoints:
      {{- range .Values.etcd.endpoints }}
      - {{ quote . }}
      {{- else }}
      {{- range until 3 }}
      - {{ $.Release.Name }}-etcd-{{ . }}.{{ include "kaiso.domain" (list $ "-etcd") }}:2379
      {{- end }}
      {{- end }}
  {{- toYaml .Values.cluster | nindent 2 }}
