{{- with .Values.agones.ping }}
{{- if .install }}
{{- include "lanista.workload" (dict
  "root" $
  "component" "ping"
  "ports" (dict "http" 8080)
  "requests" (dict "cpu" "10m" "memory" "16Mi")
  "budget" (.pdb).enabled
  "env" (dict "BIND" (include "lanista.bind" $) "HTTP_RESPONSE" .http.response "UDP_RATE_LIMIT" .udp.rateLimit)
) }}
{{- range $name, $protocol := dict "http" "TCP" "udp" "UDP" }}
{{- $values := get $.Values.agones.ping $name }}
{{- if $values.expose }}
{{- $port := dict "portName" $name "protocol" $protocol "port" $values.port "targetPort" 8080 "nodePort" $values.nodePort }}
---
{{ include "lanista.externalService" (dict "root" $ "component" "ping" "name" (printf "agones-ping-%s-service" $name) "values" $values "ports" (list $port)) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
