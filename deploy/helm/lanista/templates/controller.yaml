{{- $agones := .Values.agones }}
{{- $own := $agones.controller }}
{{- $sdk := $agones.image.sdk }}
{{- $ports := (include "lanista.ports" . | fromYaml).controller }}
{{- $ranges := dict }}
{{- range $name, $range := .Values.gameservers.additionalPortRanges }}
  {{- $_ := set $ranges $name (list (int (first $range)) (int (last $range))) }}
{{- end }}
{{- $context := deepCopy ($sdk.securityContext | default dict) }}
{{- range $own.env }}
  {{- if and $context (eq .name "SIDECAR_RUN_AS_USER") .value }}{{ $_ := set $context "runAsUser" (int .value) }}{{ end }}
{{- end }}
{{- include "lanista.workload" (dict
  "root" .
  "component" "controller"
  "account" $agones.serviceaccount.controller.name
  "ports" $ports
  "readiness" $agones.extensions.readiness
  "requests" (dict "cpu" "100m" "memory" "128Mi")
  "budget" (gt (int $own.replicas) 1)
  "annotations" (dict "cluster-autoscaler.kubernetes.io/safe-to-evict" $own.safeToEvict)
  "volumes" (dict "webhook" (include "lanista.webhookVolume" . | fromYaml))
  "env" (dict
    "BIND" (include "lanista.bind" .)
    "WEBHOOK_PORT" $ports.webhooks
    "CERT_FILE" "/certs/webhook/tls.crt"
    "KEY_FILE" "/certs/webhook/tls.key"
    "FEATURE_GATES" ($agones.featureGates | default "" | nospace)
    "CLOUD_PRODUCT" $agones.cloudProduct
    "PROMETHEUS_EXPORTER" $agones.metrics.prometheusEnabled
    "MAX_LIST_ITEMS" .Values.gameservers.lists.maxItems
    "MIN_PORT" .Values.gameservers.minPort
    "MAX_PORT" .Values.gameservers.maxPort
    "ADDITIONAL_PORT_RANGES" (toJson $ranges)
    "SIDECAR_IMAGE" (include "lanista.image" (list . "sdk"))
    "ALWAYS_PULL_SIDECAR" $sdk.alwaysPull
    "SIDECAR_CPU_REQUEST" ($sdk.cpuRequest | default 0)
    "SIDECAR_CPU_LIMIT" ($sdk.cpuLimit | default 0)
    "SIDECAR_MEMORY_REQUEST" ($sdk.memoryRequest | default 0)
    "SIDECAR_MEMORY_LIMIT" ($sdk.memoryLimit | default 0)
    "SIDECAR_SECURITY_CONTEXT" (toJson ($context | default nil))
    "SIDECAR_REQUESTS_RATE_LIMIT" $agones.sdkServer.requestsRateLimit
    "SDK_SERVICE_ACCOUNT" $agones.serviceaccount.sdk.name
    "NUM_WORKERS" $own.numWorkers
    "MAX_CREATION_PARALLELISM" $own.maxCreationParallelism
    "MAX_GAME_SERVER_CREATIONS_PER_BATCH" $own.maxGameServerCreationsPerBatch
    "MAX_DELETION_PARALLELISM" $own.maxDeletionParallelism
    "MAX_GAME_SERVER_DELETIONS_PER_BATCH" $own.maxGameServerDeletionsPerBatch
    "MAX_POD_PENDING_COUNT" $own.maxPodPendingCount
  )
) }}
---
{{ include "lanista.metricsService" (dict "root" . "component" "controller" "name" "agones-controller-metrics-service" "portName" "metrics" "port" $own.http.port) }}
