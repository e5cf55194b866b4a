{{- range .Values.extraManifests }}
---
{{ toYaml . }}
{{- end }}
