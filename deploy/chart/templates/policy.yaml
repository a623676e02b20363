{{- $files := dict }}
{{- range $path, $_ := .Files.Glob "policy/**" }}
  {{- $_ := set $files (trimPrefix "policy/" $path) ($.Files.Get $path) }}
{{- end }}

{{- /* A key has dots for slashes. Specs, backups and hidden files are left out, as `pack` leaves them out. */}}
{{- $data := dict }}
{{- range list $files (.Values.policy | default dict) }}
  {{- range $path, $text := . }}
    {{- if not (regexMatch "_spec\\.lua$|~$|^spec/|(^|/)\\." $path) }}{{ $_ := set $data (replace "/" "." $path) $text }}{{ end }}
  {{- end }}
{{- end }}

{{- /* The operator takes a missing ConfigMap for an accident, and keeps the last good policy. So ours is emptied. */}}
{{- $name := "itz-deployer-policies" }}
{{- $stored := lookup "v1" "ConfigMap" (include "itz-deployer.namespace" .) $name }}
{{- if or $data (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $stored) .Release.Name) }}
{{- include "itz-deployer.object" (list . (dict "apiVersion" "v1" "kind" "ConfigMap" "metadata" (dict "name" $name) "data" $data)) }}
{{- end }}
