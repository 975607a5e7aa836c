{{- $accounts := .Values.agones.serviceaccount }}
{{- range list $accounts.controller $accounts.allocator }}
{{- include "lanista.account" (dict "root" $ "name" .name "labels" .labels "annotations" .annotations) }}
{{- end }}

{{- $controller := dict "root" . "account" $accounts.controller.name }}
{{- include "lanista.grant" (merge (dict "name" "agones-controller" "binding" "agones-controller-access" "rules" `
- {apiGroups: [agones.dev], resources: [gameservers, gameserversets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [agones.dev], resources: [fleets], verbs: [get, list, watch, patch]}
- {apiGroups: [agones.dev], resources: [fleets/status, gameserversets/status], verbs: [patch]}
# Where owner references are policed, as on OpenShift, blockOwnerDeletion needs this.
- {apiGroups: [agones.dev], resources: [fleets/finalizers, gameserversets/finalizers, gameservers/finalizers], verbs: [update]}
- {apiGroups: [autoscaling.agones.dev], resources: [fleetautoscalers], verbs: [list, watch]}
- {apiGroups: [autoscaling.agones.dev], resources: [fleetautoscalers/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
`) $controller) }}
{{- include "lanista.grant" (merge (dict "name" "lanista-controller-leases" "namespace" .Release.Namespace "rules" `
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [agones-controller-lock], verbs: [get, patch]}
`) $controller) }}

{{- $allocator := dict "root" . "account" $accounts.allocator.name }}
{{- include "lanista.grant" (merge (dict "name" "agones-allocator" "rules" `
- {apiGroups: [agones.dev], resources: [gameservers], verbs: [get, list, watch, patch]}
- {apiGroups: [agones.dev], resources: [fleets], verbs: [list, watch]}
- {apiGroups: [multicluster.agones.dev], resources: [gameserverallocationpolicies], verbs: [list, watch]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
`) $allocator) }}
{{- include "lanista.grant" (merge (dict "name" "lanista-allocator-leases" "namespace" .Release.Namespace "rules" `
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, patch, delete]}
`) $allocator) }}
{{- include "lanista.grant" (merge (dict "name" "lanista-allocator-front-proxy" "namespace" "kube-system" "rules" `
- {apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [list, watch]}
`) $allocator) }}
{{- range .Values.gameservers.namespaces | default list | uniq }}
{{- include "lanista.grant" (merge (dict "name" "lanista-allocator-secrets" "namespace" . "rules" `
# The client certificate that a GameServerAllocationPolicy names.
- {apiGroups: [""], resources: [secrets], verbs: [get]}
`) $allocator) }}
{{- end }}
