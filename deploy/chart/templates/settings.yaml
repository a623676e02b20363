{{- define "itz-deployer.edit-settings" }}
{{- $root := first . }}
{{- $data := (last .).data }}
{{- $_ := set $data "ansibleRunnerImage" $root.Values.images.runner }}
{{- if $root.Values.techzone.enabled }}
  {{- $_ := mergeOverwrite $data ($root.Files.Get "files/techzone/defaults.yaml" | fromYaml).data }}
{{- end }}
{{- /* toString would write a million as 1e+06. */}}
{{- range $key, $value := $root.Values.settings }}
  {{- $_ := set $data $key (kindIs "string" $value | ternary $value (toJson $value)) }}
{{- end }}
{{- end }}

{{- include "itz-deployer.files" (list . "operator/defaults.yaml" "itz-deployer.edit-settings") }}
