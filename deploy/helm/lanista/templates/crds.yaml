{{- /* Templates, not crds/, so that an upgrade changes them. Deleting one deletes every match, so none is ever deleted. */}}
{{- if .Values.agones.crds.install }}
{{- $most := int .Values.gameservers.lists.maxItems }}
{{- $preserve := `,"x-kubernetes-preserve-unknown-fields":` }}
{{- range $path, $_ := .Files.Glob "generated/crds/*.json" }}
{{- $spec := $.Files.Get $path
  | replace `"@maxItems"` (toString $most)
  | replace `"@defaultCapacity"` (min $most 1000 | toString)
  | replace (print $preserve `"@preserve"`) ($.Values.gameservers.podPreserveUnknownFields | ternary (print $preserve "true") "")
  | mustFromJson
}}
{{- if eq $spec.names.kind "GameServer" }}
  {{- $fields := list }}
  {{- range $.Values.gameservers.selectableFields }}{{ $fields = append $fields (dict "jsonPath" .) }}{{ end }}
  {{- $_ := unset (first $spec.versions) "selectableFields" }}
  {{- with $fields }}{{ $_ := set (first $spec.versions) "selectableFields" . }}{{ end }}
{{- end }}
{{- if $.Values.agones.crds.includeKubernetesPatchKeys }}
  {{- include "lanista.addPatchKeys" (dict "schema" (first $spec.versions).schema.openAPIV3Schema "path" "") }}
{{- end }}
{{- $annotations := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
{{ include "lanista.metadata" (dict "root" $ "name" (base $path | trimSuffix ".json") "namespace" false "labels" (dict "component" "crd") "annotations" $annotations) }}
spec: {{ toRawJson $spec }}
{{- end }}
{{- end }}
