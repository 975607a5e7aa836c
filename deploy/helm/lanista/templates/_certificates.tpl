{{/* Where each certificate comes from. */}}

{{/* Of the webhooks' certificate: "secret" (the user's), "values", or the provider. */}}
{{- define "lanista.webhookSource" -}}
{{- with .Values.agones }}
{{- if or .controller.disableSecret .extensions.disableSecret }}secret
{{- else if not .controller.generateTLS }}values
{{- else }}{{ .certificates.provider }}
{{- end }}
{{- end }}
{{- end }}

{{/* The volume that holds it, as tls.crt and tls.key. */}}
{{- define "lanista.webhookVolume" -}}
{{- $keys := dict "server.crt" "server.crt" "server.key" "server.key" }}
{{- $source := include "lanista.webhookSource" . }}
{{- if eq $source "secret" }}
  {{- range .Values.agones.extensions.customCertSecretPath | default .Values.agones.controller.customCertSecretPath }}
    {{- $_ := set $keys .path .key }}
  {{- end }}
{{- end -}}
secret:
  {{- if has $source (list "secret" "values") }}
  secretName: {{ include "lanista.webhookSecret" . | quote }}
  items:
    - {key: {{ get $keys "server.crt" | quote }}, path: tls.crt}
    - {key: {{ get $keys "server.key" | quote }}, path: tls.key}
  {{- else }}
  secretName: lanista-webhook-tls
  {{- end }}
{{- end }}

{{/* The name under which Agones looks for a certificate that the user brings. */}}
{{- define "lanista.webhookSecret" -}}
{{- $app := .Values.nameOverride | default "agones" }}
{{- $release := contains $app .Release.Name | ternary .Release.Name (print .Release.Name "-" $app) }}
{{- .Values.fullnameOverride | default $release | trunc 63 | trimSuffix "-" }}-cert
{{- end }}

{{/* The annotations and caBundle of what calls agones-controller-service. Takes (list $ name-of-its-values). */}}
{{- define "lanista.caller" -}}
{{- $root := first . }}
{{- $agones := $root.Values.agones }}
{{- $first := get $agones.extensions (last .) }}
{{- $second := get $agones.controller (last .) }}
{{- $caller := dict "annotations" (merge (dict) ($first.annotations | default dict) ($second.annotations | default dict)) }}
{{- $source := include "lanista.webhookSource" $root }}
{{- if or $first.disableCaBundle $second.disableCaBundle }}
{{- else if eq $source "lanista" }}
  {{- $_ := set $caller.annotations "lanista.dev/inject-ca-from" "lanista-webhook-ca" }}
{{- else if eq $source "cert-manager" }}
  {{- $_ := set $caller.annotations "cert-manager.io/inject-ca-from" (print $root.Release.Namespace "/lanista-webhook-tls") }}
{{- else if $agones.controller.tlsCert }}
  {{- $_ := set $caller "caBundle" (b64enc $agones.controller.tlsCert) }}
{{- end }}
{{- toYaml $caller }}
{{- end }}

{{/* The names in each server's certificate. */}}
{{- define "lanista.serverNames" -}}
{{- $namespace := .Release.Namespace }}
{{- $service := .Values.agones.allocator.service }}
{{- $names := dict }}
{{- range $key, $name := dict "webhook" "agones-controller-service" "allocator" $service.name }}
  {{- $short := print $name "." $namespace }}
  {{- $_ := set $names $key (list $name $short (print $short ".svc") (print $short ".svc.cluster.local")) }}
{{- end }}
{{- /* Loopback is for `kubectl port-forward`. */}}
{{- $more := list "localhost" "127.0.0.1" $service.loadBalancerIP (ne $service.clusterIP "None" | ternary $service.clusterIP "") }}
{{- $_ := concat $names.allocator $more (.Values.agones.certificates.allocatorNames | default list) | compact | uniq | set $names "allocator" }}
{{- toYaml $names }}
{{- end }}

{{/* What `lanista certificates` keeps. Its rights are derived from this. */}}
{{- define "lanista.certificatePlan" -}}
{{- $namespace := quote .Release.Namespace }}
{{- $allocator := .Values.agones.allocator }}
{{- $names := include "lanista.serverNames" . | fromYaml -}}
namespace: {{ $namespace }}
release: {{ quote .Release.Name }}
authorities:
  {{- if eq (include "lanista.webhookSource" .) "lanista" }}
  - secret: lanista-webhook-ca
    certificates:
      - {namespace: {{ $namespace }}, secret: lanista-webhook-tls, usage: server, names: {{ toJson $names.webhook }}}
    callers:
      {{- if .Values.agones.registerWebhooks }}
      - {resource: mutatingwebhookconfigurations, name: agones-mutation-webhook}
      - {resource: validatingwebhookconfigurations, name: agones-validation-webhook}
      {{- end }}
      {{- /* Even where the chart does not register it: the annotation decides. */}}
      - {resource: apiservices, name: v1.allocation.agones.dev}
  {{- end }}
  - secret: lanista-peer-ca
    certificates:
      - {namespace: {{ $namespace }}, secret: lanista-peer-tls, usage: peer, names: [lanista-peer]}
  {{- if not $allocator.disableSecretCreation }}
  {{- if $allocator.generateTLS }}
  - secret: lanista-allocator-ca
    bundle: {secret: allocator-tls-ca, key: tls-ca.crt}
    certificates:
      - namespace: {{ $namespace }}
        secret: allocator-tls
        usage: server
        names: {{ toJson $names.allocator }}
        {{- if $allocator.install }}
        loadBalancer: {{ quote $allocator.service.name }}
        {{- end }}
  {{- end }}
  - secret: lanista-client-ca
    bundle:
      secret: allocator-client-ca
      {{- /* The allocator knows this name, and gives its certificates only the namespace that each of them names. */}}
      key: lanista-namespaces.crt
      formerKey: lanista-client-ca.crt
      others: {{ $allocator.clientCAs | default dict | toJson }}
    {{- if and $allocator.generateClientTLS .Values.gameservers.namespaces }}
    certificates:
      {{- range .Values.gameservers.namespaces | default list | uniq }}
      - {namespace: {{ quote . }}, secret: allocator-client.default, usage: client, names: [{{ print . ".namespace.lanista.dev" | quote }}]}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* With cert-manager, the volume of those who vouch for clients. It holds no key. */}}
{{- define "lanista.certManagerClients" -}}
projected:
  sources:
    - secret: {name: lanista-client-ca, items: [{key: tls.crt, path: cert-manager-client-ca.crt}]}
    - secret: {name: allocator-client-ca, optional: true}
    - configMap: {name: lanista-client-cas, optional: true}
{{- end }}
