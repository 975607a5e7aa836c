{{- /* One small Pod makes and renews the certificates, so that no other can read an authority's key or write a Secret. */}}
{{- $agones := .Values.agones }}
{{- if eq $agones.certificates.provider "lanista" }}
{{- $plan := include "lanista.certificatePlan" . | fromYaml }}
{{- $selector := include "lanista.selector" (list . "certificates") }}
apiVersion: apps/v1
kind: Deployment
{{ include "lanista.metadata" (dict "root" . "name" "lanista-certificates") }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
        app.kubernetes.io/name: lanista
    spec:
      serviceAccountName: lanista-certificates
      {{- include "lanista.placement" (list . $agones.controller) | nindent 6 }}
      containers:
        - name: certificates
          {{- include "lanista.program" (list . "controller") | nindent 10 }}
          args: [certificates]
          env:
            {{- $env := dict "BIND" (include "lanista.bind" .) "CERTIFICATE_LIFETIME" $agones.certificates.lifetime "CERTIFICATE_PLAN" (toJson $plan) }}
            {{- include "lanista.env" (list $env list) | trim | nindent 12 }}
          ports:
            - {name: http, containerPort: 8080, protocol: TCP}
          livenessProbe:
            httpGet: {path: /live, port: http}
            {{- toYaml $agones.controller.healthCheck | nindent 12 }}
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            {{- toYaml $agones.certificates.resources | nindent 12 }}

{{- include "lanista.account" (dict "root" . "name" "lanista-certificates") }}
{{- $secrets := dict }}
{{- $rules := dict }}
{{- range $plan.authorities }}
  {{- $own := list .secret (.bundle).secret | compact }}
  {{- $_ := get $secrets $plan.namespace | default list | concat $own | set $secrets $plan.namespace }}
  {{- range $certificate := .certificates }}
    {{- $_ := append (get $secrets .namespace | default list) .secret | set $secrets .namespace }}
    {{- with .loadBalancer }}
      {{- $_ := set $rules $certificate.namespace (list (dict "apiGroups" (list "") "resources" (list "services") "resourceNames" (list .) "verbs" (list "get"))) }}
    {{- end }}
  {{- end }}
  {{- with .callers }}
    {{- $callers := list }}
    {{- range . }}
      {{- $group := eq .resource "apiservices" | ternary "apiregistration.k8s.io" "admissionregistration.k8s.io" }}
      {{- $callers = append $callers (dict "apiGroups" (list $group) "resources" (list .resource) "resourceNames" (list .name) "verbs" (list "get" "patch")) }}
    {{- end }}
    {{- include "lanista.grant" (dict "root" $ "name" "lanista-certificates" "account" "lanista-certificates" "rules" (toYaml $callers)) }}
  {{- end }}
{{- end }}
{{- range $namespace, $names := $secrets }}
  {{- /* It creates by server-side apply, where even that right can be held to names. */}}
  {{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (sortAlpha $names) "verbs" (list "get" "create" "patch") }}
  {{- $all := append (get $rules $namespace | default list) $rule }}
  {{- include "lanista.grant" (dict "root" $ "name" "lanista-certificates" "namespace" $namespace "account" "lanista-certificates" "rules" (toYaml $all)) }}
{{- end }}
{{- end }}
