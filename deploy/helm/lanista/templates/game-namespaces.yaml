{{- /* What running matches need. */}}
{{- $agones := .Values.agones }}
{{- $sdk := $agones.serviceaccount.sdk }}
{{- $kept := include "lanista.kept" . | fromYaml }}
{{- if $agones.rbacEnabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "lanista.metadata" (dict "root" . "name" $sdk.name "namespace" false "annotations" $kept) }}
rules:
  # act-as-sidecar allows nothing. By it, the policy lanista-sidecar knows whom to confine.
  - {apiGroups: [agones.dev], resources: [gameservers], verbs: [list, watch, patch, act-as-sidecar]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- end }}

{{- range $namespace := .Values.gameservers.namespaces | default list | uniq }}
{{- $annotations := merge (dict) $kept (get ($sdk.annotations | default dict) $namespace | default dict) }}
{{- include "lanista.account" (dict "root" $ "name" $sdk.name "namespace" $namespace "annotations" $annotations) }}
{{- if $agones.rbacEnabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "lanista.metadata" (dict "root" $ "name" (print $sdk.name "-access") "namespace" $namespace "annotations" $kept) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $sdk.name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ quote $namespace }}, name: {{ quote $sdk.name }}}
{{- end }}
---
# Keeps a node drain from ending a server whose eviction.safe is Never.
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "lanista.metadata" (dict "root" $ "name" "agones-gameserver-safe-to-evict-false" "namespace" $namespace "annotations" $kept) }}
spec:
  maxUnavailable: 0%
  selector:
    matchLabels:
      agones.dev/safe-to-evict: "false"
{{- end }}
