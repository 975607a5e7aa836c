{{/* Names and labels. Selectors are those of Agones's Deployments, which cannot change in an upgrade from it. */}}

{{- define "lanista.releaseLabels" -}}
app: {{ .Values.nameOverride | default "agones" | trunc 63 | trimSuffix "-" | quote }}
release: {{ .Release.Name | quote }}
heritage: {{ .Release.Service }}
{{- end }}

{{- define "lanista.labels" -}}
{{ include "lanista.releaseLabels" . }}
app.kubernetes.io/name: lanista
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
{{- end }}

{{/* Takes a component's name. */}}
{{- define "lanista.role" -}}
{{ if eq . "allocator" }}multicluster.{{ end }}agones.dev/role: {{ . }}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "lanista.selector" -}}
{{ include "lanista.role" (last .) }}
{{ include "lanista.releaseLabels" (first .) }}
{{- end }}

{{/* Takes root and name; and namespace (false for none), labels and annotations, if need be. */}}
{{- define "lanista.metadata" -}}
metadata:
  name: {{ .name | quote }}
  {{- with hasKey . "namespace" | ternary .namespace .root.Release.Namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- merge (include "lanista.labels" .root | fromYaml) (.labels | default dict) | include "lanista.strings" | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- include "lanista.strings" . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* A scalar as text. A number from a values file is a float, which would otherwise print as 1e+06. */}}
{{- define "lanista.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{/* A map of labels or annotations, whose values --set may have made numbers or booleans. */}}
{{- define "lanista.strings" -}}
{{- $texts := dict }}
{{- range $key, $value := . }}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $texts $key (include "lanista.text" $value) }}{{ end }}
{{- end }}
{{- toYaml $texts }}
{{- end }}

{{/* The annotations of what running matches need, which outlives the release unless they are to end with it. */}}
{{- define "lanista.kept" -}}
{{ if not .Values.agones.crds.cleanupOnDelete }}helm.sh/resource-policy: keep{{ end }}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "lanista.image" -}}
{{- $images := (first .).Values.agones.image }}
{{- $own := get $images (last .) }}
{{- with $images.registry }}{{ trimSuffix "/" . }}/{{ end }}
{{- $own.name }}:{{ coalesce $own.tag $images.tag (first .).Chart.AppVersion | include "lanista.text" }}
{{- end }}

{{/* The Pods' ports. On the hosts' network a controller and an allocator must be able to share a node. */}}
{{- define "lanista.ports" -}}
{{- $extensions := .Values.agones.extensions }}
{{- $webhooks := int $extensions.webhooks.port -}}
controller:
  webhooks: {{ $webhooks }}
  http: {{ int $extensions.http.port }}
allocator:
  aggregated: {{ $extensions.hostNetwork | ternary (add $webhooks 1) $webhooks }}
  http: {{ $extensions.hostNetwork | ternary (add $webhooks 2) 8080 }}
  peers: {{ int .Values.agones.allocator.peerPort }}
  {{- if (.Values.agones.ledger).urls }}
  ledger: {{ int .Values.agones.ledger.port }}
  {{- end }}
  {{- with .Values.agones.allocator }}
  {{- if .install }}
  {{- $http := .service.http }}
  {{- $grpc := .service.grpc }}
  {{- if $http.enabled }}
  rest: {{ int $http.targetPort }}
  {{- end }}
  {{- if and $grpc.enabled (not (and $http.enabled (eq (int $http.targetPort) (int $grpc.targetPort)))) }}
  grpc: {{ int $grpc.targetPort }}
  {{- end }}
  {{- end }}
  {{- end }}
{{- end }}
