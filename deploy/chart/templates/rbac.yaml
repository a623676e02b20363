{{- include "itz-deployer.files" (list . "operator/{rbac,user-roles}.yaml") }}
{{- if .Values.techzone.enabled }}
{{- include "itz-deployer.files" (list . "techzone/rbac.yaml") }}
{{- end }}
