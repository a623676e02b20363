{{- define "itz-deployer.edit-workload" }}
{{- $values := (first .).Values }}
{{- $object := last . }}
{{- if eq $object.kind "Deployment" }}
  {{- $_ := set $object.spec "replicas" $values.replicas }}

  {{- $pod := $object.spec.template }}
  {{- with $values.podAnnotations }}{{ $_ := set $pod.metadata "annotations" . }}{{ end }}
  {{- with $values.podLabels }}{{ $_ := merge $pod.metadata.labels . }}{{ end }}
  {{- range $field, $value := pick $values "nodeSelector" "tolerations" "priorityClassName" }}
    {{- if $value }}{{ $_ := set $pod.spec $field $value }}{{ end }}
  {{- end }}
  {{- range $values.images.pullSecrets }}
    {{- $_ := set $pod.spec "imagePullSecrets" (append ($pod.spec.imagePullSecrets | default list) (dict "name" .)) }}
  {{- end }}

  {{- $container := first $pod.spec.containers }}
  {{- $_ := set $container "image" $values.images.operator }}
  {{- with $values.images.pullPolicy }}{{ $_ := set $container "imagePullPolicy" . }}{{ end }}
  {{- with $values.extraArgs }}{{ $_ := set $container "args" (concat $container.args .) }}{{ end }}
  {{- with $values.env }}{{ $_ := set $container "env" . }}{{ end }}
  {{- with $values.resources }}{{ $_ := mergeOverwrite $container.resources . }}{{ end }}
{{- end }}
{{- end }}

{{- include "itz-deployer.files" (list . "operator/workload.yaml" "itz-deployer.edit-workload") }}
