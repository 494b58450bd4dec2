{{- if eq .Values.tls.source "CertManager" }}
{{- $name := .Release.Name }}
{{- $given := dict "ca" .Values.tls.certManager.clusterIssuer "client-ca" .Values.tls.certManager.clientIssuer }}
{{- if and $given.ca (eq (toJson $given.ca) (toJson (get $given "client-ca"))) }}
{{- fail "tls.certManager.clientIssuer is the same as clusterIssuer, so etcd would trust every client: name an issuer with another CA, or leave it empty" }}
{{- end }}

{{- if not (and $given.ca (get $given "client-ca")) }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "kaiso.metadata" (list . "tls" "self-signed") | nindent 2 }}
spec: {selfSigned: {}}
{{- end }}

{{- range $ca, $issuer := $given }}
{{- if not $issuer }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "kaiso.metadata" (list $ "tls" $ca) | nindent 2 }}
spec:
  secretName: {{ $name }}-issuer-{{ $ca }}
  commonName: {{ $name }} {{ $ca }}
  isCA: true
  duration: 87600h
  # With a new key, a renewed CA would not vouch for the certificates in use.
  privateKey: {algorithm: ECDSA, encoding: PKCS8, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "kaiso.metadata" (list $ "tls" $ca) | nindent 2 }}
spec: {ca: {secretName: {{ $name }}-issuer-{{ $ca }}}}
{{- end }}
{{- end }}

{{- $front := include "kaiso.domain" (list . "") }}
{{- $controllers := include "kaiso.domain" (list . "-controller") }}
{{- $etcd := include "kaiso.domain" (list . "-etcd") }}
{{- $holders := dict
  "admin" (list)
  "agent" (list (print "*." (include "kaiso.domain" (list . "-agents"))) (print $front ".cluster.local") $front (print $name "." .Release.Namespace) $name)
  "controller" (list (print "*." $controllers) $controllers "localhost") }}
{{- if not .Values.etcd.endpoints }}
{{- $_ := set $holders "etcd" (list (print "*." $etcd) $etcd) }}
{{- end }}
{{- range $holder, $hosts := $holders }}
{{- $ca := empty $hosts | ternary "client-ca" "ca" }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "kaiso.metadata" (list $ "tls" $holder) | nindent 2 }}
spec:
  secretName: {{ $name }}-{{ $holder }}-tls
  commonName: {{ $holder }}
  subject: {organizationalUnits: [kaiso-{{ eq $holder "agent" | ternary "node" $holder }}]}
  {{- if $hosts }}
  dnsNames: {{ toJson $hosts }}
  usages: [digital signature, server auth, client auth]
  {{- else }}
  usages: [digital signature, client auth]
  {{- end }}
  duration: {{ $.Values.tls.certManager.duration }}
  privateKey: {algorithm: ECDSA, encoding: PKCS8, rotationPolicy: Always}
  issuerRef: {{ get $given $ca | default (dict "name" (print $name "-" $ca)) | toJson }}
{{- end }}
{{- end }}
