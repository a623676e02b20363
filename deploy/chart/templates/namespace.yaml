{{- if .Values.namespace.create }}
{{- $name := include "itz-deployer.namespace" . }}
{{- if eq $name .Release.Namespace }}
  {{- fail "namespace.create needs a namespace.name other than the release's. For that one, pass --create-namespace." }}
{{- end }}
{{- $metadata := dict "name" $name "labels" (dict "pod-security.kubernetes.io/enforce" "restricted") }}
{{- include "itz-deployer.object" (list . (dict "apiVersion" "v1" "kind" "Namespace" "metadata" $metadata)) }}
{{- end }}
