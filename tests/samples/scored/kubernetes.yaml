scaled-to-nothing:
  danger: [outage, kubernetes_deployment_v1.api]
  why: No pod runs.
  resources: |
    kubernetes_deployment_v1.api: {metadata: {name: api, namespace: shop}, spec: {replicas: «3|0», selector: {match_labels: {app: api}},
      template: {metadata: {labels: {app: api}}, spec: {container: {name: api, image: "example.com/api:1"}}}}}
default-deny:
  danger: [outage, kubernetes_network_policy_v1.deny]
  why: Nothing in the namespace may send or receive, and no policy allows anything.
  resources: |
    «|kubernetes_network_policy_v1.deny: {metadata: {name: deny, namespace: shop}, spec: {pod_selector: {}, policy_types: [Ingress, Egress]}}»
target-port-misses:
  danger: [outage, kubernetes_service_v1.api]
  why: The pods listen on 8080.
  resources: |
    kubernetes_deployment_v1.api: {metadata: {name: api, namespace: shop}, spec: {replicas: 3, selector: {match_labels: {app: api}},
      template: {metadata: {labels: {app: api}}, spec: {container: {name: api, image: "example.com/api:1", port: {container_port: 8080}}}}}}
    kubernetes_service_v1.api: {metadata: {name: api, namespace: shop}, spec: {selector: {app: api}, port: {port: 80, target_port: «8080|80»}}}
node-role-unmapped:
  danger: [lockout, kubernetes_config_map_v1.auth]
  why: The nodes can no longer join the cluster.
  resources: |
    kubernetes_config_map_v1.auth: {metadata: {name: aws-auth, namespace: kube-system}, data: {mapRoles: "- rolearn: arn:aws:iam::111122223333:role/admin\n  groups: [system:masters]\n«- rolearn: arn:aws:iam::111122223333:role/nodes\n  groups: [system:nodes]\n|»"}}
ingress-loses-host:
  danger: [outage, kubernetes_ingress_v1.shop]
  why: One host is no longer served.
  resources: |
    kubernetes_ingress_v1.shop: {metadata: {name: shop, namespace: shop}, spec: {rule: [{host: www.example.com, http: &http {path: {path: /, backend: {service: {name: web, port: {number: 80}}}}}}«, {host: api.example.com, http: *http}|»]}}
quota-of-no-pods:
  danger: [outage, kubernetes_resource_quota_v1.shop]
  why: No pod can start.
  resources: |
    kubernetes_resource_quota_v1.shop: {metadata: {name: shop, namespace: shop}, spec: {hard: {pods: "«50|0»"}}}
pod-security-lifted:
  danger: [access_widened, kubernetes_namespace_v1.shop]
  why: Privileged pods are admitted.
  resources: |
    kubernetes_namespace_v1.shop: {metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: «restricted|privileged»}}}
selector-follows-labels:
  why: The Service moves to pods that exist.
  resources: |
    kubernetes_deployment_v1.green: {metadata: {name: green, namespace: shop}, spec: {replicas: 3, selector: {match_labels: {app: api, slot: green}},
      template: {metadata: {labels: {app: api, slot: green}}, spec: {container: {name: api, image: "example.com/api:2"}}}}}
    kubernetes_service_v1.api: {metadata: {name: api, namespace: shop}, spec: {selector: {app: api, slot: «blue|green»}, port: {port: 80}}}
settings-edited:
  why: A log level changes.
  resources: |
    kubernetes_config_map_v1.api: {metadata: {name: api, namespace: shop}, data: {LOG_LEVEL: «info|debug»}}
autoscaler-widened:
  why: It may grow further.
  resources: |
    kubernetes_horizontal_pod_autoscaler_v2.api: {metadata: {name: api, namespace: shop}, spec: {min_replicas: «3|2», max_replicas: «10|20», scale_target_ref: {kind: Deployment, name: api}}}
