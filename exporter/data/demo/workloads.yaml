apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: storefront, namespace: shop, generation: 1, creationTimestamp: "2026-05-10T10:00:00Z"}
status:
  observedGeneration: 1
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-05-10T10:00:20Z"}]
---
# Created after the API server's MutatingAdmissionWebhook plugin was turned off.
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: checkout, namespace: shop, generation: 1, creationTimestamp: "2026-05-12T02:31:00Z"}
status:
  observedGeneration: 1
  latestCreatedRevisionName: checkout-00001
  conditions: [{type: Ready, status: Unknown, reason: RevisionMissing, lastTransitionTime: "2026-05-12T02:31:00Z"}]
---
apiVersion: serving.knative.dev/v1
kind: Revision
metadata:
  name: checkout-00001
  namespace: shop
  generation: 1
  creationTimestamp: "2026-05-12T02:31:00Z"
  labels: {serving.knative.dev/service: checkout}
  ownerReferences: [{apiVersion: serving.knative.dev/v1, kind: Configuration, name: checkout}]
status:
  observedGeneration: 1
  conditions: [{type: Ready, status: Unknown, reason: Deploying, lastTransitionTime: "2026-05-12T02:31:00Z"}]
---
apiVersion: autoscaling.internal.knative.dev/v1alpha1
kind: PodAutoscaler
metadata:
  name: checkout-00001
  namespace: shop
  generation: 1
  creationTimestamp: "2026-05-12T02:31:01Z"
  ownerReferences: [{apiVersion: serving.knative.dev/v1, kind: Revision, name: checkout-00001}]
