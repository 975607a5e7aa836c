{{- /* Where sidecars find the ledger. Each is then sent on to the replica that owns its server. */}}
{{- with .Values.agones.ledger }}
{{- if .urls }}
{{- $role := include "lanista.role" "allocator" | fromYaml -}}
apiVersion: v1
kind: Service
{{ include "lanista.metadata" (dict "root" $ "name" "lanista-ledger") }}
spec:
  selector:
    {{- toYaml $role | nindent 4 }}
  ports:
    - {name: ledger, protocol: TCP, port: {{ int .port }}, targetPort: ledger}
{{- end }}
{{- end }}
