# For Prometheus's alerting.alert_relabel_configs. It gives KubePodCrashLooping the kind and name that a Knative
# alert about the same pod has, so that Alertmanager can compare them.
- source_labels: [alertname, namespace, pod]
  regex: &component KubePodCrashLooping;(?:knative-[^;]+|kourier-system);(.+)-[a-z0-9]{6,10}-[a-z0-9]{5}
  target_label: name
- source_labels: [alertname, namespace, pod]
  regex: *component
  target_label: kind
  replacement: Deployment
- source_labels: [alertname, pod]
  regex: &service KubePodCrashLooping;(.+)-[0-9]{5}-deployment-.+
  target_label: name
- source_labels: [alertname, pod]
  regex: *service
  target_label: kind
  replacement: Service
