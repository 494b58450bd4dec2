{{- /*
Helm installs crds/ before it reads the KaisoCluster, and never removes them, but does not upgrade them. This Job does.
*/}}
{{- define "kaiso.hook" -}}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if .Values.operator.upgradeCRDs }}
{{- $part := list . "crds" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kaiso.metadata" $part | nindent 2 }}
  {{- include "kaiso.hook" 0 | nindent 2 }}
data:
  version: {{ quote .Chart.Version }}
  {{- (.Files.Glob "crds/*.yaml").AsConfig | nindent 2 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kaiso.metadata" $part | nindent 2 }}
  {{- include "kaiso.hook" 0 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kaiso.role" $part }}
  {{- include "kaiso.hook" 0 | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, create, patch]
    resourceNames:
      {{- range $_, $file := .Files.Glob "crds/*.yaml" }}
      - {{ (toString $file | fromYaml).metadata.name }}
      {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "kaiso.role" $part }}
  {{- include "kaiso.hook" 0 | nindent 2 }}
{{ include "kaiso.binding" (append $part "ClusterRole") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "kaiso.metadata" $part | nindent 2 }}
  {{- include "kaiso.hook" 1 | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "kaiso.selector" $part | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ .Release.Name }}-crds
      {{- include "kaiso.pod" (list . "operator") | nindent 6 }}
      containers:
        - name: crds
          command: [kaiso-operator, apply-crds, /etc/kaiso/crds]
          volumeMounts:
            - {name: crds, mountPath: /etc/kaiso/crds, readOnly: true}
          {{- include "kaiso.container" (list . "operator") | nindent 10 }}
      volumes:
        - {name: crds, configMap: {name: {{ .Release.Name }}-crds}}
{{- end }}
