{{/* Says in .schema, which is at .path, by which key Kubernetes merges each list of a Pod template or of metadata. */}}
{{- define "lanista.addPatchKeys" -}}
{{- $keys := dict }}
{{- if hasSuffix ".metadata" .path }}
  {{- $keys = dict "finalizers" "" "ownerReferences" "uid" }}
{{- else if regexMatch `[cC]ontainers$` .path }}
  {{- $keys = dict "env" "name" "ports" "containerPort" "volumeDevices" "devicePath" "volumeMounts" "mountPath" }}
{{- else if hasSuffix ".template.spec" .path }}
  {{- $keys = dict "hostAliases" "ip" "topologySpreadConstraints" "topologyKey" }}
  {{- range splitList " " "containers ephemeralContainers imagePullSecrets initContainers resourceClaims schedulingGates volumes" }}
    {{- $_ := set $keys . "name" }}
  {{- end }}
{{- end }}
{{- range $name, $field := (.schema.items | default .schema).properties }}
  {{- if hasKey $keys $name }}
    {{- $_ := set $field "x-kubernetes-patch-strategy" (has $name (list "resourceClaims" "volumes") | ternary "merge,retainKeys" "merge") }}
    {{- with get $keys $name }}{{ $_ := set $field "x-kubernetes-patch-merge-key" . }}{{ end }}
  {{- end }}
  {{- include "lanista.addPatchKeys" (dict "schema" $field "path" (print $.path "." $name)) }}
{{- end }}
{{- end }}
