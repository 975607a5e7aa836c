{{/* What the Deployments, their Services and their budgets share. */}}

{{- define "lanista.priorityClass" -}}
{{ .Values.agones.priorityClassName }}{{ if .Values.agones.createPriorityClass }}-non-preempting{{ end }}
{{- end }}

{{/* The fields of a Pod's spec that place and confine it. Takes (list $ values-of-the-component). */}}
{{- define "lanista.placement" -}}
{{- $agones := (first .).Values.agones }}
{{- $own := last . }}
{{- /* Every flag has a variable, which a Service's name must not set by accident. */ -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  seccompProfile: {type: RuntimeDefault}
{{- /* A class that the chart does not create is used only if it was named on purpose. */}}
{{- if or $agones.createPriorityClass (ne $agones.priorityClassName "agones-system") }}
priorityClassName: {{ include "lanista.priorityClass" (first .) | quote }}
{{- end }}
{{- with $agones.image.controller.pullSecret }}
imagePullSecrets:
  - name: {{ quote . }}
{{- end }}
{{- with $own.nodeSelector }}
nodeSelector:
  {{- include "lanista.strings" . | nindent 2 }}
{{- end }}
{{- with $own.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
affinity:
{{- $dedicated := "{matchExpressions: [{key: agones.dev/agones-system, operator: Exists}]}" }}
{{- if $own.affinity }}
  {{- toYaml $own.affinity | nindent 2 }}
{{- else if $agones.requireDedicatedNodes }}
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - {{ $dedicated }}
{{- else }}
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 1
        preference: {{ $dedicated }}
{{- end }}
{{- end }}

{{/* The fields of a container that say what it runs. Takes (list $ image). */}}
{{- define "lanista.program" -}}
image: {{ include "lanista.image" . | quote }}
imagePullPolicy: {{ (get (first .).Values.agones.image (last .)).pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes (list variables-as-a-map the-user's-list). A name that stands twice would fail a server-side apply. */}}
{{- define "lanista.env" -}}
{{- $own := dict "POD_NAME" (list "metadata.name") "POD_NAMESPACE" (list "metadata.namespace") | merge (first .) }}
{{- range last . }}{{ $_ := unset $own .name }}{{ end }}
{{- range $name, $value := $own }}
- name: {{ $name }}
  {{- if kindIs "slice" $value }}
  valueFrom: {fieldRef: {fieldPath: {{ first $value }}}}
  {{- else }}
  value: {{ include "lanista.text" $value | quote }}
  {{- end }}
{{- end }}
{{- with last . }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "lanista.bind" -}}
{{ .Values.agones.bindAddress | default "::" }}
{{- end }}

{{/*
A Deployment and its budget. Takes root, component, env (a map; a list stands for a field of the Pod), ports (a map
with "http"), requests and budget. One that talks to the API server also takes account, readiness, annotations and
volumes (by name; each is mounted under /certs).
*/}}
{{- define "lanista.workload" -}}
{{- $root := .root }}
{{- $agones := $root.Values.agones }}
{{- $own := get $agones .component }}
{{- $name := print "agones-" .component }}
{{- $selector := include "lanista.selector" (list $root .component) | fromYaml }}
{{- $role := include "lanista.role" .component | fromYaml }}
{{- $labels := merge (dict) $selector (dict "app.kubernetes.io/name" "lanista") }}
{{- $annotations := .annotations | default dict }}
{{- $onHost := and .account $agones.extensions.hostNetwork }}
{{- $lingering := 0 }}
{{- if .account }}
  {{- $_ := set $labels "lanista.dev/extends-api" "true" }}
  {{- if and $agones.metrics.prometheusEnabled $agones.metrics.prometheusServiceDiscovery }}
    {{- $_ := merge $annotations (dict "prometheus.io/scrape" true "prometheus.io/port" .ports.http "prometheus.io/path" "/metrics") }}
  {{- end }}
  {{- /* Twice the time in which a probe from outside finds that the replica is no longer ready. */}}
  {{- $lingering = mul .readiness.periodSeconds .readiness.failureThreshold 2 }}
  {{- $_ := set .env "READINESS_SHUTDOWN_DURATION" (print $lingering "s") }}
  {{- $_ := set .env "METRICS_PORT" .ports.http }}
  {{- $_ := set .env "LOG_LEVEL" $own.logLevel }}
  {{- $_ := set .env "API_SERVER_QPS" $own.apiServerQPS }}
  {{- $_ := set .env "API_SERVER_QPS_BURST" $own.apiServerQPSBurst }}
{{- end }}
{{- range $key, $value := $own.annotations }}{{ $_ := set $annotations $key $value }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "lanista.metadata" (dict "root" $root "name" $name "labels" $role) }}
spec:
  replicas: {{ int $own.replicas }}
  strategy:
    {{- if $own.updateStrategy }}
    {{- toYaml $own.updateStrategy | nindent 4 }}
    {{- else }}
    type: RollingUpdate
    {{- /* A replica on the host's network holds its node's ports, so there may be no room for one more. */}}
    rollingUpdate: {maxSurge: {{ if $onHost }}0, maxUnavailable: 1{{ else }}1, maxUnavailable: 0{{ end }}}
    {{- end }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge $labels ($own.labels | default dict) | include "lanista.strings" | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- include "lanista.strings" . | nindent 8 }}
      {{- end }}
    spec:
      {{- with .account }}
      serviceAccountName: {{ quote . }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      {{- if $onHost }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      terminationGracePeriodSeconds: {{ add $lingering 30 }}
      {{- include "lanista.placement" (list $root $own) | nindent 6 }}
      topologySpreadConstraints:
        {{- with $own.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- toYaml $role | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: {{ $name }}
          {{- include "lanista.program" (list $root .component) | nindent 10 }}
          args: [{{ .component }}]
          env:
            {{- include "lanista.env" (list .env $own.env) | trim | nindent 12 }}
          ports:
            {{- range $port, $number := .ports }}
            - {name: {{ $port }}, containerPort: {{ int $number }}, protocol: TCP}
            {{- end }}
          livenessProbe:
            httpGet: {path: /live, port: http}
            {{- toYaml $own.healthCheck | nindent 12 }}
          readinessProbe:
            httpGet: {path: {{ if .account }}/ready{{ else }}/live{{ end }}, port: http}
            timeoutSeconds: {{ int $own.healthCheck.timeoutSeconds }}
            {{- with .readiness }}
            {{- pick . "initialDelaySeconds" "periodSeconds" "failureThreshold" | toYaml | nindent 12 }}
            {{- end }}
          resources:
            {{- $own.resources | default (dict "requests" .requests) | toYaml | nindent 12 }}
          {{- with .volumes }}
          volumeMounts:
            {{- range $volume, $_ := . }}
            - {name: {{ $volume }}, mountPath: /certs/{{ $volume }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $volume, $source := . }}
        - name: {{ $volume }}
          {{- toYaml $source | nindent 10 }}
        {{- end }}
          {{- end }}
{{- if .budget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "lanista.metadata" (dict "root" $root "name" (print $name "-pdb")) }}
spec:
  {{- $pdb := $own.pdb | default dict }}
  {{- with $pdb.minAvailable }}
  minAvailable: {{ toJson . }}
  {{- else }}
  maxUnavailable: {{ kindIs "invalid" $pdb.maxUnavailable | ternary 1 $pdb.maxUnavailable | toJson }}
  {{- end }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}

{{/* A Service for the world outside. Takes root, name, component, values and ports. */}}
{{- define "lanista.externalService" -}}
{{- $values := .values }}
{{- $isOnNodes := ne $values.serviceType "ClusterIP" -}}
apiVersion: v1
kind: Service
{{ include "lanista.metadata" (dict "root" .root "name" .name "labels" (dict "component" .component) "annotations" $values.annotations) }}
spec:
  type: {{ $values.serviceType }}
  selector:
    {{- include "lanista.role" .component | nindent 4 }}
  {{- $fields := list "clusterIP" "ipFamilyPolicy" "ipFamilies" }}
  {{- if $isOnNodes }}{{ $fields = append $fields "externalTrafficPolicy" }}{{ end }}
  {{- if eq $values.serviceType "LoadBalancer" }}
    {{- $fields = concat $fields (list "loadBalancerIP" "loadBalancerSourceRanges") }}
  {{- end }}
  {{- range $field := $fields }}
  {{- with get $values $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  ports:
    {{- range .ports }}
    - name: {{ quote .portName }}
      protocol: {{ .protocol | default "TCP" }}
      port: {{ int .port }}
      targetPort: {{ int .targetPort }}
      {{- if and $isOnNodes (int .nodePort) }}
      nodePort: {{ int .nodePort }}
      {{- end }}
      {{- with .appProtocol }}
      appProtocol: {{ quote . }}
      {{- end }}
    {{- end }}
{{- end }}

{{/* A Service for metrics, and its ServiceMonitor. Takes root, name, component, portName, port and annotations. */}}
{{- define "lanista.metricsService" -}}
{{- $metrics := .root.Values.agones.metrics }}
{{- $role := include "lanista.role" .component | fromYaml -}}
apiVersion: v1
kind: Service
{{ include "lanista.metadata" (dict "root" .root "name" .name "labels" $role "annotations" .annotations) }}
spec:
  selector:
    {{- toYaml $role | nindent 4 }}
  ports:
    - {name: {{ quote .portName }}, protocol: TCP, port: {{ int .port }}, targetPort: http}
{{- if and $metrics.prometheusEnabled $metrics.serviceMonitor.enabled }}
{{- $labels := merge (dict) ($metrics.serviceMonitor.additionalLabels | default dict) $role (include "lanista.labels" .root | fromYaml) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: agones-{{ .component }}-monitor
  namespace: {{ quote .root.Release.Namespace }}
  labels:
    {{- /* The user's come first: kube-prometheus-stack finds its monitors by `release`. */}}
    {{- include "lanista.strings" $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- toYaml $role | nindent 6 }}
  endpoints:
    - port: {{ quote .portName }}
      path: /metrics
      interval: {{ quote $metrics.serviceMonitor.interval }}
      # A series' namespace is its fleet's, not this Pod's.
      honorLabels: true
      # Agones's dashboards filter on these.
      relabelings:
        - {action: labelmap, regex: "__meta_kubernetes_pod_label_(.+)"}
        - {action: replace, sourceLabels: [__meta_kubernetes_namespace], targetLabel: kubernetes_namespace}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_name], targetLabel: kubernetes_pod_name}
{{- end }}
{{- end }}
