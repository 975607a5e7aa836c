{{- $agones := .Values.agones }}
{{- if $agones.createPriorityClass }}
# Agones's class, for Pods of yours that name it. Its preemptionPolicy cannot be changed, so ours have another.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "lanista.metadata" (dict "root" . "name" $agones.priorityClassName "namespace" false) }}
value: 1000000
description: Goes before game servers, and preempts them on a full node.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "lanista.metadata" (dict "root" . "name" (include "lanista.priorityClass" .) "namespace" false) }}
value: 1000000
preemptionPolicy: Never
description: Outlasts game servers on a node that is short of memory, and never preempts one.
{{- end }}

{{- if $agones.flowControl.enabled }}
---
# Left alone, the allocators would queue with every sidecar in workload-low.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
{{ include "lanista.metadata" (dict "root" . "name" "lanista-allocation" "namespace" false) }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ int $agones.flowControl.allocationShares }}
    # The API server takes up to 10 s to get back what it lent, and a burst of players does not wait.
    lendablePercent: 25
    limitResponse:
      type: Queue
      # All replicas are one flow, whose hand holds 2,048 requests.
      queuing: {queues: 16, handSize: 8, queueLengthLimit: 256}
{{- $controller := $agones.serviceaccount.controller.name }}
{{- $allocator := $agones.serviceaccount.allocator.name }}
{{- range list
  (dict "name" "leases" "precedence" 250 "level" "leader-election" "accounts" (list $controller $allocator) "group" "coordination.k8s.io" "verbs" (list "get" "create" "patch" "delete"))
  (dict "name" "allocation" "precedence" 850 "level" "lanista-allocation" "accounts" (list $allocator) "group" "*" "verbs" (list "*"))
  (dict "name" "controller" "precedence" 950 "level" "workload-high" "accounts" (list $controller) "group" "*" "verbs" (list "*"))
}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "lanista.metadata" (dict "root" $ "name" (print "lanista-" .name) "namespace" false) }}
spec:
  matchingPrecedence: {{ .precedence }}
  priorityLevelConfiguration: {name: {{ .level }}}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        {{- range uniq .accounts }}
        - {kind: ServiceAccount, serviceAccount: {namespace: {{ quote $.Release.Namespace }}, name: {{ quote . }}}}
        {{- end }}
      resourceRules:
        - {apiGroups: [{{ quote .group }}], resources: ["*"], verbs: {{ toJson .verbs }}, namespaces: ["*"], clusterScope: true}
{{- end }}
{{- end }}
