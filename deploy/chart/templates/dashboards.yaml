{{- /* Their uids are fixed, so shards must not ship them again. */}}
{{- if and .Values.dashboards.enabled .Values.controlPlane.enabled }}
{{- $dashboards := .Values.dashboards }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
{{- $metadata := include "knative-exporter.movableMetadata" (list $ $dashboards) | fromYaml }}
{{- $name := base $path | trimSuffix ".json" | replace "_" "-" }}
{{- $_ := set $metadata "name" (printf "%s.%s" $metadata.name $name) }}
{{- $_ := merge $metadata.labels (dict "grafana_dashboard" "1") }}
{{- with $dashboards.annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- toYaml $metadata | nindent 2 }}
data:
  {{- /* The sidecar writes every chart's keys into one folder. */}}
  knative-exporter-{{ $name }}.json: |-
    {{- include "knative-exporter.fill" (list $ ($.Files.Get $path)) | trim | nindent 4 }}
{{- end }}
{{- end }}
