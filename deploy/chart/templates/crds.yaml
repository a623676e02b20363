{{- /* Not in the chart's crds/ folder, which Helm installs once and never upgrades. */}}
{{- if .Values.crds.enabled }}
{{- include "itz-deployer.files" (list . "crds/*.yaml") }}
{{- end }}
{{- if .Values.tower.enabled }}
{{- include "itz-deployer.files" (list . "crds/tower/*.yaml") }}
{{- end }}
