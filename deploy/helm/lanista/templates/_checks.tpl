{{/* Values that cannot work, and values that do nothing. */}}

{{- define "lanista.checkImages" -}}
{{- $images := .Values.agones.image }}
{{- if contains "agones-images" ($images.registry | default "") }}
  {{- fail "agones.image.registry is Agones's own. Set it to the registry that holds lanista's images, or remove it" }}
{{- end }}
{{- $tags := dict "agones.image.tag" $images.tag }}
{{- range $component, $ours := dict "controller" "lanista" "allocator" "lanista" "ping" "lanista" "sdk" "lanista-sidecar" }}
  {{- $image := get $images $component }}
  {{- if eq (base $image.name) (print "agones-" $component) }}
    {{- fail (printf "agones.image.%s.name is %q, an image of Agones. Set it to %q, or remove it" $component $image.name $ours) }}
  {{- end }}
  {{- $_ := set $tags (printf "agones.image.%s.tag" $component) $image.tag }}
{{- end }}
{{- range $path, $tag := $tags }}
  {{- if regexMatch `^v?1\.[1-9][0-9]\.[0-9]` (toString $tag) }}
    {{- fail (printf "%s is %q, a version of Agones. Set it to one of lanista, such as %q, or remove it" $path $tag $.Chart.AppVersion) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "lanista.checkPorts" -}}
{{- $path := "agones.allocator.service" }}
{{- $http := .Values.agones.allocator.service.http }}
{{- $grpc := .Values.agones.allocator.service.grpc }}
{{- if not .Values.agones.allocator.install }}
{{- else if not (or $http.enabled $grpc.enabled) }}
  {{- fail (printf "%s has both http and grpc off. Enable one, or set agones.allocator.install=false" $path) }}
{{- else if not (and $http.enabled $grpc.enabled) }}
{{- else if eq (int $http.port) (int $grpc.port) }}
  {{- if ne (int $http.targetPort) (int $grpc.targetPort) }}
    {{- fail (printf "%s: port %d cannot have two targets, %d and %d. Give http and grpc one targetPort, or two ports" $path (int $http.port) (int $http.targetPort) (int $grpc.targetPort)) }}
  {{- end }}
{{- else if eq $http.portName $grpc.portName }}
  {{- fail (printf "%s: two ports cannot both be named %q. Change one portName" $path $http.portName) }}
{{- else if and (int $http.nodePort) (eq (int $http.nodePort) (int $grpc.nodePort)) }}
  {{- fail (printf "%s: two ports cannot share nodePort %d. Change one nodePort" $path (int $http.nodePort)) }}
{{- end }}

{{- $values := dict "rest" (print $path ".http.targetPort") "grpc" (print $path ".grpc.targetPort") "peers" "agones.allocator.peerPort" "ledger" "agones.ledger.port" }}
{{- $_ := merge $values (dict "webhooks" "agones.extensions.webhooks.port" "aggregated" "the aggregated API's port (agones.extensions.webhooks.port)") }}
{{- range $component, $ports := include "lanista.ports" . | fromYaml }}
  {{- $taken := dict }}
  {{- $_ := set $values "http" (eq $component "controller" | ternary "agones.extensions.http.port" "the allocator's metrics port") }}
  {{- range $name, $port := $ports }}
    {{- if lt (int $port) 1024 }}
      {{- fail (printf "%s is %d, a privileged port, and lanista does not run as root. Choose one from 1024 up" (get $values $name) (int $port)) }}
    {{- end }}
    {{- with get $taken (toString $port) }}
      {{- fail (printf "%s and %s are both %d. Choose another for one of them" . (get $values $name) (int $port)) }}
    {{- end }}
    {{- $_ := set $taken (toString $port) (get $values $name) }}
  {{- end }}
{{- end }}

{{- $ranges := dict "gameservers.minPort to maxPort" (list .Values.gameservers.minPort .Values.gameservers.maxPort) }}
{{- range $name, $range := .Values.gameservers.additionalPortRanges }}
  {{- if eq $name "default" }}
    {{- fail "gameservers.additionalPortRanges cannot hold \"default\". Set gameservers.minPort and maxPort" }}
  {{- end }}
  {{- $_ := set $ranges (print "gameservers.additionalPortRanges." $name) $range }}
{{- end }}
{{- range $name, $range := $ranges }}
  {{- if gt (int (first $range)) (int (last $range)) }}
    {{- fail (printf "%s ends before it starts: %s" $name (toJson $range)) }}
  {{- end }}
  {{- range $otherName, $other := omit $ranges $name }}
    {{- if and (le (int (first $range)) (int (first $other))) (ge (int (last $range)) (int (first $other))) }}
      {{- fail (printf "%s and %s overlap" $name $otherName) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "lanista.checkRest" -}}
{{- $agones := .Values.agones }}
{{- if eq $agones.cloudProduct "gke-autopilot" }}
  {{- fail "agones.cloudProduct=gke-autopilot is not supported. Use a GKE Standard cluster, with agones.cloudProduct=generic" }}
{{- end }}
{{- if $agones.metrics.stackdriverEnabled }}
  {{- fail "agones.metrics.stackdriverEnabled: there is no Stackdriver exporter. Set agones.metrics.prometheusEnabled, and have Google's managed Prometheus scrape the Pods" }}
{{- end }}
{{- range $component := list "controller" "allocator" "ping" }}
  {{- $own := get $agones $component }}
  {{- if and $own.affinity $agones.requireDedicatedNodes }}
    {{- fail (printf "agones.%s.affinity would replace agones.requireDedicatedNodes. Set only one of them" $component) }}
  {{- end }}
  {{- if and ($own.pdb).minAvailable ($own.pdb).maxUnavailable }}
    {{- fail (printf "agones.%s.pdb has both minAvailable and maxUnavailable. Set only one of them" $component) }}
  {{- end }}
{{- end }}
{{- with $agones.ledger }}
  {{- if ne (empty .user) (empty .passwordSecret) }}
    {{- fail "agones.ledger.user and passwordSecret go together. Set both, or neither" }}
  {{- end }}
  {{- if and .drain (not .urls) }}
    {{- fail "agones.ledger.drain needs the ledger's urls. Keep them until it is drained, and then remove both" }}
  {{- end }}
{{- end }}
{{- $allocator := $agones.allocator }}
{{- $needsPair := dict "controller" (eq (include "lanista.webhookSource" .) "values") }}
{{- $_ := set $needsPair "allocator" (and $allocator.install (not (or $allocator.generateTLS $allocator.disableTLS $allocator.disableSecretCreation))) }}
{{- range $component, $switch := dict "controller" "disableSecret" "allocator" "disableSecretCreation" }}
  {{- $own := get $agones $component }}
  {{- if and (get $needsPair $component) (not (and $own.tlsCert $own.tlsKey)) }}
    {{- fail (printf "agones.%s.generateTLS is false, and this chart ships no key. Give agones.%s.tlsCert and tlsKey, or set agones.%s.%s and make the Secret yourself" $component $component $component $switch) }}
  {{- end }}
{{- end }}
{{- range $name, $_ := $allocator.clientCAs }}
  {{- if not (regexMatch `^[-._a-zA-Z0-9]+\.(crt|pem)$` $name) }}
    {{- fail (printf "agones.allocator.clientCAs has the key %q. The allocator reads only files named like name.crt or name.pem" $name) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Each value that is set and does nothing, with the reason. */}}
{{- define "lanista.ignored" -}}
{{- $found := dict }}
{{- $walk := dict "found" $found "reasons" (.Files.Get "ignored.yaml" | fromYaml) "path" "" "reason" "not a value of this chart" }}
{{- $_ := merge $walk (dict "known" (.Files.Get "generated/known-values.json" | fromJson) "given" (omit .Values "global")) }}
{{- include "lanista.findUnknown" $walk }}

{{- $agones := .Values.agones }}
{{- $gates := splitList " " "AutopilotPassthroughPort CountsAndLists DisableResyncOnSDKServer Example FleetAutoscaleRequestMetaData GKEAutopilotExtendedDurationPods PlayerAllocationFilter PlayerTracking PortPolicyNone PortRanges ProcessorAllocator RollingUpdateFix RollingUpdateSurge ScheduledAutoscaler SidecarContainers WasmAutoscaler" }}
{{- range $agones.featureGates | default "" | nospace | splitList "&" | compact }}
  {{- $gate := splitList "=" . | first }}
  {{- if not (and (has $gate $gates) (regexMatch `^\w+=(true|True|TRUE|t|T|1|false|False|FALSE|f|F|0)$` .)) }}
    {{- fail (printf "agones.featureGates has %q, which is no gate that lanista knows, or has no value. Write NAME=true or NAME=false, with one of: %s" . (join ", " $gates)) }}
  {{- else if not (has $gate (list "PlayerTracking" "RollingUpdateSurge" "SidecarContainers")) }}
    {{- $_ := set $found (print "agones.featureGates." $gate) "features have no gates here" }}
  {{- end }}
{{- end }}
{{- range $component := list "controller" "allocator" }}
  {{- $own := get $agones $component }}
  {{- if and $own.generateTLS $own.tlsKey }}
    {{- $_ := set $found (printf "agones.%s.tlsKey" $component) "generateTLS is true" }}
  {{- end }}
{{- end }}
{{- if and $agones.allocator.clientCAs $agones.allocator.disableSecretCreation }}
  {{- $_ := set $found "agones.allocator.clientCAs" "disableSecretCreation is true" }}
{{- end }}
{{- with $found }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* Adds to .found the paths in .given that .known lacks. In .known, true stands for a value of any shape. */}}
{{- define "lanista.findUnknown" -}}
{{- range $key, $value := .given }}
  {{- $path := print $.path $key }}
  {{- $known := get $.known $key }}
  {{- $reason := get $.reasons $path | default $.reason }}
  {{- if or (kindIs "bool" $known) (kindIs "invalid" $value) }}
  {{- else if and (kindIs "map" $value) $known }}
    {{- include "lanista.findUnknown" (dict "found" $.found "reasons" $.reasons "path" (print $path ".") "reason" $reason "known" $known "given" $value) }}
  {{- else }}
    {{- $_ := set $.found $path $reason }}
  {{- end }}
{{- end }}
{{- end }}
