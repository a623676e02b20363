{{- define "itz-deployer.edit-network-policy" }}
{{- $values := (first .).Values.networkPolicy }}
{{- $spec := (last .).spec }}
{{- with $values.extraIngress }}{{ $_ := set $spec "ingress" (concat $spec.ingress .) }}{{ end }}
{{- with $values.extraEgress }}{{ $_ := set $spec "egress" (concat $spec.egress .) }}{{ end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- include "itz-deployer.files" (list . "components/network-policy/network-policy.yaml" "itz-deployer.edit-network-policy") }}
{{- end }}
