persistence-off:
  danger: [data_loss, helm_release.db]
  why: The database moves to a temporary folder.
  resources: |
    helm_release.db: {name: db, namespace: shop, chart: ./chart, values: ["primary:\n  persistence:\n    enabled: «true|false»\n    size: 50Gi\n"]}
no-controllers:
  danger: [outage, helm_release.ingress]
  why: No ingress controller runs.
  resources: |
    helm_release.ingress: {name: ingress, namespace: edge, chart: ./chart, set: [{name: controller.replicaCount, value: "«3|0»"}]}
new-image-tag:
  why: A new version rolls out.
  resources: |
    helm_release.api: {name: api, namespace: shop, chart: ./chart, values: ["image:\n  tag: 1.«4|5».0\nreplicaCount: 3\nmetrics:\n  enabled: «true|false»\n"]}
