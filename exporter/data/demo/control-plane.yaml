# An invented cluster that has all five documented failures at once.
# A re-pushed operator image. The pod is Ready between its crashes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: knative-operator
  namespace: knative-operator
  creationTimestamp: "2026-05-10T09:00:00Z"
  labels: {app.kubernetes.io/name: knative-operator, app.kubernetes.io/version: 1.21.0}
spec: {replicas: 1}
status: {readyReplicas: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: knative-operator-6d9c7b5f48-k2x7p
  namespace: knative-operator
  creationTimestamp: "2026-05-12T02:41:00Z"
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: knative-operator-6d9c7b5f48}]
spec:
  containers: [{name: knative-operator, image: registry.example.com/knative/operator:v1.21.0}]
status:
  containerStatuses:
    - name: knative-operator
      ready: true
      restartCount: 6
      state: {running: {startedAt: "2026-05-12T02:59:30Z"}}
      lastState: {terminated: {exitCode: 2, startedAt: "2026-05-12T02:53:20Z", finishedAt: "2026-05-12T02:54:25Z"}}
---
# Eventing was moved to a release that needs a newer Kubernetes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: eventing-controller
  namespace: knative-eventing
  creationTimestamp: "2026-05-10T09:00:00Z"
  labels: {app.kubernetes.io/name: knative-eventing, app.kubernetes.io/version: 1.22.0}
spec: {replicas: 1}
status: {readyReplicas: 0}
---
apiVersion: v1
kind: Pod
metadata:
  name: eventing-controller-7f6b8c9d54-m4q8z
  namespace: knative-eventing
  creationTimestamp: "2026-05-12T02:36:00Z"
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: eventing-controller-7f6b8c9d54}]
spec:
  containers: [{name: eventing-controller, image: registry.example.com/knative/eventing-controller:v1.22.0}]
status:
  containerStatuses:
    - name: eventing-controller
      ready: false
      restartCount: 8
      state: {waiting: {reason: CrashLoopBackOff}}
      lastState: {terminated: {exitCode: 1, startedAt: "2026-05-12T02:57:10Z", finishedAt: "2026-05-12T02:57:11Z"}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: eventing-webhook
  namespace: knative-eventing
  creationTimestamp: "2026-05-10T09:00:00Z"
  labels: {app.kubernetes.io/name: knative-eventing, app.kubernetes.io/version: 1.22.0}
spec: {replicas: 1}
status: {readyReplicas: 1}
---
# A network policy cuts the activator off from the autoscaler.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: activator
  namespace: knative-serving
  creationTimestamp: "2026-05-10T09:00:00Z"
  labels: {app.kubernetes.io/name: knative-serving, app.kubernetes.io/version: 1.19.0}
spec: {replicas: 1}
status: {readyReplicas: 0}
---
apiVersion: v1
kind: Pod
metadata:
  name: activator-5c8d7f9b66-t9w2r
  namespace: knative-serving
  creationTimestamp: "2026-05-12T02:46:00Z"
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: activator-5c8d7f9b66}]
spec:
  containers: [{name: activator, image: registry.example.com/knative/activator:v1.19.0}]
status:
  containerStatuses:
    - name: activator
      ready: false
      restartCount: 4
      state: {running: {startedAt: "2026-05-12T02:58:40Z"}}
      lastState: {terminated: {exitCode: 0, startedAt: "2026-05-12T02:55:40Z", finishedAt: "2026-05-12T02:58:38Z"}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: autoscaler
  namespace: knative-serving
  creationTimestamp: "2026-05-10T09:00:00Z"
  labels: {app.kubernetes.io/name: knative-serving, app.kubernetes.io/version: 1.19.0}
spec: {replicas: 1}
status: {readyReplicas: 1}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller
  namespace: knative-serving
  creationTimestamp: "2026-05-10T09:00:00Z"
  labels: {app.kubernetes.io/name: knative-serving, app.kubernetes.io/version: 1.19.0}
spec: {replicas: 1}
status: {readyReplicas: 1}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: webhook
  namespace: knative-serving
  creationTimestamp: "2026-05-10T09:00:00Z"
  labels: {app.kubernetes.io/name: knative-serving, app.kubernetes.io/version: 1.19.0}
spec: {replicas: 1}
status: {readyReplicas: 1}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: webhook.serving.knative.dev}
webhooks:
  - name: webhook.serving.knative.dev
    failurePolicy: Fail
    rules:
      - apiGroups: [serving.knative.dev, autoscaling.internal.knative.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: ["*"]
    clientConfig:
      service: {namespace: knative-serving, name: webhook}
      caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJDakNCc2FBREFnRUNBZ0VCTUFvR0NDcUdTTTQ5QkFNQ01BOHhEVEFMQmdOVkJBTU1CR1JsYlc4d0hoY04KTWpZd05URXdNREF3TURBd1doY05Nall3TlRFM01EQXdNREF3V2pBUE1RMHdDd1lEVlFRRERBUmtaVzF2TUZrdwpFd1lIS29aSXpqMENBUVlJS29aSXpqMERBUWNEUWdBRTJkWG9TV012WExDeEprS0lOL3lYWlJIOGVDcFoxMlNSCmkrV05BNmx2YmJSZzV5QVJZb3RJK1Q5OVp3TW5aaE9LZFVtTVVKWUVoT0tQQlhUM2hHYllxakFLQmdncWhrak8KUFFRREFnTklBREJGQWlFQXhoNWpEckttcm9aYTkySVJCWDNyMkE1b2dSY2VmeFhYSFYyRDVLOUtuMVVDSUJKRwpNdzBURk9sb20xQzNCZ3V2MldlYlo0eHVwRzZTZ0F1ZDVINWZsQnVmCi0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
---
# Something added a toleration to a post-install Job.
apiVersion: operator.knative.dev/v1beta1
kind: KnativeServing
metadata: {name: knative-serving, namespace: knative-serving, generation: 2}
spec: {version: "1.19"}
status:
  observedGeneration: 2
  version: 1.19.0
  conditions:
    - &refused
      type: InstallSucceeded
      status: "False"
      reason: Error
      lastTransitionTime: "2026-05-12T02:20:00Z"
      message: >-
        Install failed with message: Job.batch "storage-version-migration-serving-serving-1.19.0" is invalid:
        spec.template: Invalid value: core.PodTemplateSpec{Spec:core.PodSpec{Tolerations:[]core.Toleration(nil)}}:
        field is immutable
    - {<<: *refused, type: Ready}
