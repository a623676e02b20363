{{/*
The chart has no manifests of its own. files/ links to those of Kustomize, which `helm package` copies in. The templates
read them, and change only what a value asks for.
*/}}

{{- define "itz-deployer.namespace" -}}
{{ .Values.namespace.name | default .Release.Namespace }}
{{- end }}

{{/* Prints the objects of the files that match a glob. Takes (list $ GLOB), and optionally a template that edits each. */}}
{{- define "itz-deployer.files" }}
{{- $root := first . }}
{{- $glob := index . 1 }}
{{- $edits := slice . 2 }}
{{- $files := $root.Files.Glob (print "files/" $glob) }}
{{- if not $files }}
  {{- fail (printf "the chart lacks files/%s: use a packaged chart, or a clone with symbolic links" $glob) }}
{{- end }}
{{- range $path, $_ := $files }}
  {{- range regexSplit "(?m)^---\\s*$" ($root.Files.Get $path) -1 }}
    {{- $object := fromYaml . }}
    {{- with $object.Error }}{{ fail (printf "%s: %s" $path .) }}{{ end }}
    {{- if $object }}
      {{- range $edits }}{{ $_ := include . (list $root $object) }}{{ end }}
      {{- include "itz-deployer.object" (list $root $object) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Prints (list $ OBJECT). It and the accounts that it binds go into the operator's namespace, unless they name one. */}}
{{- define "itz-deployer.object" }}
{{- $home := dict "namespace" (include "itz-deployer.namespace" (first .)) }}
{{- $object := last . }}
{{- if and (eq $object.kind "CustomResourceDefinition") (semverCompare "<1.30-0" (first .).Capabilities.KubeVersion.Version) }}
  {{- range $object.spec.versions }}{{ $_ := unset . "selectableFields" }}{{ end }}
{{- end }}
{{- if has $object.kind (list "CustomResourceDefinition" "Namespace") }}
  {{- /* Deleting these would delete every Deployment, or the revisions that their upgrade and removal need. */}}
  {{- $_ := merge $object.metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- else if not (hasPrefix "ClusterRole" $object.kind) }}
  {{- $_ := merge $object.metadata $home }}
{{- end }}
{{- range $object.subjects }}{{ $_ := merge . $home }}{{ end }}
---
{{ toYaml $object }}
{{- end }}
