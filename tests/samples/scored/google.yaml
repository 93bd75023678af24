api-disabled:
  danger: [outage, google_project_service.sql]
  why: The API is switched off for everything in the project.
  resources: |
    «google_project_service.sql: {service: sqladmin.googleapis.com, disable_on_destroy: true}|»
    google_project_service.run: {service: run.googleapis.com}
database-tier-changes:
  danger: [outage, google_sql_database_instance.main]
  why: The instance restarts.
  resources: |
    google_sql_database_instance.main: {name: main, database_version: POSTGRES_16, settings: {tier: db-custom-«2-7680|4-15360», edition: ENTERPRISE, availability_type: ZONAL}}
nat-covers-one-subnet:
  danger: [outage, google_compute_router_nat.main]
  why: The other subnets lose their way out.
  resources: |
    google_compute_router_nat.main: {name: main, router: main, nat_ip_allocate_option: AUTO_ONLY,
      source_subnetwork_ip_ranges_to_nat: «ALL_SUBNETWORKS_ALL_IP_RANGES|LIST_OF_SUBNETWORKS, subnetwork: {name: batch, source_ip_ranges_to_nat: [ALL_IP_RANGES]}»}
health-checks-blocked:
  danger: [outage, google_compute_firewall.health]
  why: Every backend turns unhealthy.
  resources: |
    google_compute_firewall.health: {name: health, network: main, source_ranges: [130.211.0.0/22, 35.191.0.0/16], allow: {protocol: tcp, ports: ["8080"]}, disabled: «false|true»}
binding-drops-account:
  danger: [lockout, google_project_iam_binding.sql]
  why: The application can no longer connect.
  resources: |
    google_project_iam_binding.sql: {project: example-prod, role: roles/cloudsql.client, members: ["group:dba@example.com"«, "serviceAccount:app@example-prod.iam.gserviceaccount.com"|»]}
account-disabled:
  danger: [lockout, google_service_account.app]
  why: Whatever runs as it is refused.
  resources: |
    google_service_account.app: {account_id: application, disabled: «false|true»}
bucket-gains-delete-rule:
  danger: [data_loss, google_storage_bucket.invoices]
  why: Every invoice older than 30 days is deleted.
  resources: |
    google_storage_bucket.invoices: {name: example-invoices, location: EU«|, lifecycle_rule: {action: {type: Delete}, condition: {age: 30}}»}
service-internal-only:
  danger: [outage, google_cloud_run_v2_service.shop]
  why: Customers can no longer reach it.
  resources: |
    google_cloud_run_v2_service.shop: {name: shop, location: europe-west1, ingress: INGRESS_TRAFFIC_«ALL|INTERNAL_ONLY», template: {containers: {image: "example.com/shop:1"}}}
audit-logs-dropped:
  danger: [protection_lowered, google_project_iam_audit_config.all]
  why: Reads of data are no longer logged.
  resources: |
    google_project_iam_audit_config.all: {project: example-prod, service: allServices, audit_log_config: [{log_type: ADMIN_READ}«, {log_type: DATA_READ}|»]}
federation-loses-condition:
  danger: [access_widened, google_iam_workload_identity_pool_provider.ci]
  why: Any repository's token is accepted.
  resources: |
    google_iam_workload_identity_pool_provider.ci: {workload_identity_pool_id: pipelines, workload_identity_pool_provider_id: pipeline, attribute_mapping: {google.subject: assertion.sub},
      oidc: {issuer_uri: "https://ci.example.com"}«, attribute_condition: "assertion.owner == 'acme'"|»}
backend-drained:
  danger: [outage, google_compute_backend_service.web]
  why: The only backend takes no traffic.
  resources: |
    google_compute_backend_service.web: {name: web, backend: {group: projects/example-prod/zones/europe-west1-b/instanceGroups/web, capacity_scaler: «1|0»}}
secret-version-disabled:
  danger: [outage, google_secret_manager_secret_version.db]
  why: The application cannot read its password.
  resources: |
    google_secret_manager_secret_version.db: {secret: projects/example-prod/secrets/db, secret_data: CANARY-db-password, enabled: «true|false»}
service-may-idle:
  why: It still starts on demand.
  resources: |
    google_cloud_run_v2_service.report: {name: report, location: europe-west1, template: {scaling: {min_instance_count: «1|0», max_instance_count: 5}, containers: {image: "example.com/report:«1|2»"}}}
api-left-on:
  why: The API stays enabled.
  resources: |
    «google_project_service.sql: {service: sqladmin.googleapis.com, disable_on_destroy: false}|»
    google_project_service.run: {service: run.googleapis.com}
template-replaced:
  why: Running machines do not depend on their template.
  resources: |
    google_compute_instance_template.web: {name_prefix: web-, machine_type: e2-«small|medium», disk: {source: web}, network_interface: {network: main}, lifecycle: {create_before_destroy: true}}
bucket-gains-cold-rule:
  why: Objects change class.
  resources: |
    google_storage_bucket.invoices: {name: example-invoices, location: EU«|, lifecycle_rule: {action: {type: SetStorageClass, storage_class: COLDLINE}, condition: {age: 30}}»}
leaver-loses-viewer:
  why: A person who left loses a read-only role.
  resources: |
    «google_project_iam_member.leaver: {project: example-prod, role: roles/viewer, member: "user:leaver@example.com"}|»
    google_project_iam_member.team: {project: example-prod, role: roles/viewer, member: "group:team@example.com"}
database-window-moves:
  why: Only the maintenance window changes.
  resources: |
    google_sql_database_instance.main: {name: main, database_version: POSTGRES_16, settings: {tier: db-custom-2-7680, edition: ENTERPRISE, maintenance_window: {day: «6|7», hour: 3}}}
