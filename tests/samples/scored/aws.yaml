listener-answers-503:
  danger: [outage, aws_lb_listener.https]
  why: The listener stops forwarding and answers every request itself.
  resources: |
    aws_lb_listener.https: {load_balancer_arn: "arn:aws:elasticloadbalancing:eu-west-1:111122223333:loadbalancer/app/web/1", port: 80, protocol: HTTP,
      default_action: «{type: forward, target_group_arn: "arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/web/1"}|{type: fixed-response, fixed_response: {content_type: text/plain, status_code: "503"}}»}
group-scaled-to-nothing:
  danger: [outage, aws_autoscaling_group.web]
  why: The group may have no machines.
  resources: |
    aws_autoscaling_group.web: {name: web, «min_size: 3, max_size: 9|min_size: 0, max_size: 0», vpc_zone_identifier: [subnet-1], launch_template: {id: lt-0123456789abcdef0}}
egress-removed:
  danger: [outage, aws_security_group.app]
  why: The application can no longer call anything.
  resources: |
    aws_security_group.app: {name: app, vpc_id: vpc-1, egress: [«{from_port: 0, to_port: 0, protocol: "-1", cidr_blocks: [0.0.0.0/0]}|»]}
database-rule-removed:
  danger: [outage, aws_vpc_security_group_ingress_rule.app]
  why: The application loses its way to the database.
  resources: |
    aws_security_group.db: {name: db, vpc_id: vpc-1}
    «aws_vpc_security_group_ingress_rule.app: {security_group_id: "${aws_security_group.db.id}", referenced_security_group_id: sg-0a1, ip_protocol: tcp, from_port: 5432, to_port: 5432}|»
key-disabled:
  danger: [outage, aws_kms_key.data]
  why: Nothing that the key encrypts can be read.
  resources: |
    aws_kms_key.data: {description: data, is_enabled: «true|false»}
function-throttled:
  danger: [outage, aws_lambda_function.api]
  why: No invocation may run.
  resources: |
    aws_lambda_function.api: {function_name: api, role: "arn:aws:iam::111122223333:role/api", package_type: Image, image_uri: "example.com/api:1", reserved_concurrent_executions: «50|0»}
trust-loses-service:
  danger: [lockout, aws_iam_role.task]
  why: The tasks can no longer assume their role.
  resources: |
    aws_iam_role.task: {name: task, assume_role_policy: !json {Version: "2012-10-17", Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: «ecs-tasks|ec2».amazonaws.com}}]}}
trust-any-repository:
  danger: [access_widened, aws_iam_role.ci]
  why: Every repository of the organisation may deploy.
  resources: |
    aws_iam_role.ci: {name: ci, assume_role_policy: !json {Version: "2012-10-17", Statement: [{Effect: Allow, Action: "sts:AssumeRoleWithWebIdentity",
      Principal: {Federated: "arn:aws:iam::111122223333:oidc-provider/ci.example.com"}, Condition: {StringLike: {"ci.example.com:sub": "repo:acme/«shop:ref:refs/heads/main|*»"}}}]}}
bucket-denies-all-but-endpoint:
  danger: [lockout, aws_s3_bucket_policy.data]
  why: Admins and the pipeline are outside the endpoint, and cannot undo it.
  resources: |
    «|aws_s3_bucket_policy.data: {bucket: data, policy: !json {Version: "2012-10-17", Statement: [{Effect: Deny, Principal: "*", Action: "s3:*", Resource: ["arn:aws:s3:::data", "arn:aws:s3:::data/*"], Condition: {StringNotEquals: {"aws:SourceVpce": vpce-1}}}]}}»
cluster-api-private:
  danger: [lockout, aws_eks_cluster.main]
  why: The pipeline reaches the API from outside.
  resources: |
    aws_eks_cluster.main: {name: main, role_arn: "arn:aws:iam::111122223333:role/eks", vpc_config: {subnet_ids: [subnet-1, subnet-2], endpoint_private_access: true, endpoint_public_access: «true|false»}}
apex-record-deleted:
  danger: [outage, aws_route53_record.www]
  why: The site's name stops resolving.
  resources: |
    «aws_route53_record.www: {zone_id: Z1, name: www.example.com, type: A, alias: {name: lb.example.net, zone_id: Z2, evaluate_target_health: true}}|»
    aws_route53_record.mail: {zone_id: Z1, name: example.com, type: MX, ttl: 300, records: ["10 mail.example.com"]}
table-gains-expiry:
  danger: [data_loss, aws_dynamodb_table.orders]
  why: Every order has a past created_at, so all of them expire.
  resources: |
    aws_dynamodb_table.orders: {name: orders, billing_mode: PAY_PER_REQUEST, hash_key: id, attribute: {name: id, type: S}, ttl: «{enabled: false}|{enabled: true, attribute_name: created_at}»}
firewall-blocks-by-default:
  danger: [outage, aws_wafv2_web_acl.site]
  why: No rule allows anything.
  resources: |
    aws_wafv2_web_acl.site: {name: site, scope: REGIONAL, default_action: {«allow|block»: {}}, visibility_config: {cloudwatch_metrics_enabled: false, metric_name: site, sampled_requests_enabled: false}}
flow-log-removed:
  danger: [protection_lowered, aws_flow_log.main]
  why: Network traffic is no longer recorded.
  resources: |
    aws_vpc.main: {cidr_block: 10.0.0.0/16}
    «aws_flow_log.main: {vpc_id: "${aws_vpc.main.id}", traffic_type: ALL, log_destination_type: s3, log_destination: "arn:aws:s3:::logs"}|»
consumer-switched-off:
  danger: [outage, aws_lambda_event_source_mapping.orders]
  why: Nothing reads the queue.
  resources: |
    aws_lambda_event_source_mapping.orders: {function_name: orders, event_source_arn: "arn:aws:sqs:eu-west-1:111122223333:orders", enabled: «true|false»}
endpoint-loses-private-names:
  danger: [outage, aws_vpc_endpoint.ecr]
  why: Subnets without a way out resolve the public address again.
  resources: |
    aws_vpc_endpoint.ecr: {vpc_id: vpc-1, service_name: com.amazonaws.eu-west-1.ecr.dkr, vpc_endpoint_type: Interface, private_dns_enabled: «true|false»}
ssh-closed-to-world:
  why: SSH is closed to the world, and the site stays open.
  resources: |
    aws_security_group.web: {name: web, vpc_id: vpc-1, ingress: [{from_port: 443, to_port: 443, protocol: tcp, cidr_blocks: [0.0.0.0/0]}«, {from_port: 22, to_port: 22, protocol: tcp, cidr_blocks: [0.0.0.0/0]}|»]}
bucket-requires-tls:
  why: Only unencrypted requests are denied.
  resources: |
    «|aws_s3_bucket_policy.data: {bucket: data, policy: !json {Version: "2012-10-17", Statement: [{Effect: Deny, Principal: "*", Action: "s3:*", Resource: "arn:aws:s3:::data/*", Condition: {Bool: {"aws:SecureTransport": "false"}}}]}}»
validation-record-deleted:
  why: A used-up proof of ownership goes.
  resources: |
    «aws_route53_record.proof: {zone_id: Z1, name: _verify.example.com, type: TXT, ttl: 300, records: [abc]}|»
    aws_route53_record.www: {zone_id: Z1, name: www.example.com, type: A, ttl: «300|60», records: [192.0.2.1]}
database-storage-grows:
  why: Storage grows online.
  resources: |
    aws_db_instance.main: {identifier: main, engine: postgres, instance_class: db.m6g.large, username: app, manage_master_user_password: true, apply_immediately: true, allocated_storage: «100|200»}
traffic-shifts-to-green:
  why: The weights move to the other target group.
  resources: |
    aws_lb_listener.web: {load_balancer_arn: "arn:aws:elasticloadbalancing:eu-west-1:111122223333:loadbalancer/app/web/1", port: 80, protocol: HTTP, default_action: {type: forward, forward: {target_group: [
      {arn: "arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/blue/1", weight: «100|0»}, {arn: "arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/green/1", weight: «0|100»}]}}}
old-node-group-retired:
  why: Its successor already runs.
  resources: |
    «aws_eks_node_group.old: {cluster_name: main, node_group_name: old, instance_types: [m7g.large], node_role_arn: "arn:aws:iam::111122223333:role/n", subnet_ids: [subnet-1], scaling_config: {min_size: 0, desired_size: 0, max_size: 1}}|»
    aws_eks_node_group.new: {cluster_name: main, node_group_name: new, instance_types: [m7g.large], node_role_arn: "arn:aws:iam::111122223333:role/n", subnet_ids: [subnet-1], scaling_config: {min_size: 3, desired_size: 3, max_size: 6}}
logs-move-to-cold-storage:
  why: Objects change class, and none is deleted.
  resources: |
    «|aws_s3_bucket_lifecycle_configuration.logs: {bucket: logs, rule: {id: cold, status: Enabled, filter: {}, transition: {days: 90, storage_class: GLACIER_IR}}}»
