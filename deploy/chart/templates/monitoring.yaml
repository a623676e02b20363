{{- define "itz-deployer.edit-monitoring" }}
{{- $labels := (first .).Values.monitoring.labels }}
{{- $object := last . }}
{{- if and $labels (hasPrefix "monitoring.coreos.com/" $object.apiVersion) }}
  {{- $_ := merge $object.metadata (dict "labels" $labels) }}
{{- end }}
{{- end }}

{{- if .Values.monitoring.enabled }}
{{- include "itz-deployer.files" (list . "components/monitoring/{scrape,rules}.yaml" "itz-deployer.edit-monitoring") }}
{{- $metadata := dict "name" "itz-deployer-dashboard" "labels" (dict "grafana_dashboard" "1") }}
{{- $data := dict "itz-deployer.json" (.Files.Get "files/components/monitoring/itz-deployer.json") }}
{{- include "itz-deployer.object" (list . (dict "apiVersion" "v1" "kind" "ConfigMap" "metadata" $metadata "data" $data)) }}
{{- end }}
