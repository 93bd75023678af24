deny-before-allow:
  danger: [outage, azurerm_network_security_rule.deny]
  why: The new rule comes before the one that lets the site's traffic in.
  resources: |
    azurerm_network_security_rule.https: {<<: &rule {resource_group_name: prod, network_security_group_name: web, direction: Inbound, source_port_range: "*", destination_address_prefix: "*", source_address_prefix: "*"},
      name: https, priority: 200, access: Allow, protocol: Tcp, destination_port_range: "443"}
    «|azurerm_network_security_rule.deny: {<<: *rule, name: deny, priority: 100, access: Deny, protocol: "*", destination_port_range: "*"}»
storage-denies-everyone:
  danger: [lockout, azurerm_storage_account.app]
  why: No network is listed as an exception.
  resources: |
    azurerm_storage_account.app: {name: exampleapp, resource_group_name: prod, location: westeurope, account_tier: Standard, account_replication_type: ZRS, network_rules: {default_action: «Allow|Deny»}}
shared-keys-off:
  danger: [lockout, azurerm_storage_account.app]
  why: Every connection string stops working.
  resources: |
    azurerm_storage_account.app: {name: exampleapp, resource_group_name: prod, location: westeurope, account_tier: Standard, account_replication_type: ZRS, shared_access_key_enabled: «true|false»}
app-stopped:
  danger: [outage, azurerm_linux_web_app.shop]
  why: The app is stopped.
  resources: |
    azurerm_linux_web_app.shop: {name: example-shop, resource_group_name: prod, location: westeurope, service_plan_id: $GROUP/Microsoft.Web/serverFarms/plan, site_config: {}, enabled: «true|false»}
machine-resized:
  danger: [outage, azurerm_linux_virtual_machine.erp]
  why: The only machine restarts.
  resources: |
    azurerm_linux_virtual_machine.erp: {name: erp, resource_group_name: prod, location: westeurope, size: Standard_D«4|8»s_v5, admin_username: ops, admin_password: CANARY-pass-1234, disable_password_authentication: false,
      network_interface_ids: [$GROUP/Microsoft.Network/networkInterfaces/erp], os_disk: {caching: ReadWrite, storage_account_type: Premium_LRS}, source_image_reference: {publisher: a, offer: b, sku: c, version: latest}}
private-zone-unlinked:
  danger: [outage, azurerm_private_dns_zone_virtual_network_link.app]
  why: The network no longer resolves its private endpoints.
  resources: |
    azurerm_private_dns_zone.sql: {name: privatelink.database.windows.net, resource_group_name: prod}
    «azurerm_private_dns_zone_virtual_network_link.app: {name: app, resource_group_name: prod, private_dns_zone_name: "${azurerm_private_dns_zone.sql.name}", virtual_network_id: $GROUP/Microsoft.Network/virtualNetworks/app}|»
pull-role-removed:
  danger: [lockout, azurerm_role_assignment.pull]
  why: The cluster can no longer pull images.
  resources: |
    azurerm_resource_group.prod: {name: prod, location: westeurope}
    «azurerm_role_assignment.pull: {scope: $GROUP/Microsoft.ContainerRegistry/registries/example, role_definition_name: AcrPull, principal_id: 00000000-0000-0000-0000-000000000011}|»
blobs-deleted-by-rule:
  danger: [data_loss, azurerm_storage_management_policy.app]
  why: Every blob older than 30 days is deleted.
  resources: |
    azurerm_storage_management_policy.app: {storage_account_id: $GROUP/Microsoft.Storage/storageAccounts/example, rule: {name: age, enabled: true, filters: {blob_types: [blockBlob]},
      actions: {base_blob: {«tier_to_cool|delete»_after_days_since_modification_greater_than: 30}}}}
queue-disabled:
  danger: [outage, azurerm_servicebus_queue.orders]
  why: Senders are refused.
  resources: |
    azurerm_servicebus_queue.orders: {name: orders, namespace_id: $GROUP/Microsoft.ServiceBus/namespaces/example, status: «Active|SendDisabled»}
defender-off:
  danger: [protection_lowered, azurerm_security_center_subscription_pricing.servers]
  why: Threat detection stops.
  resources: |
    azurerm_security_center_subscription_pricing.servers: {resource_type: VirtualMachines, tier: «Standard|Free»}
peering-stops-forwarding:
  danger: [outage, azurerm_virtual_network_peering.hub]
  why: The spoke loses the hub's gateway.
  resources: |
    azurerm_virtual_network_peering.hub: {name: hub, resource_group_name: prod, virtual_network_name: app, remote_virtual_network_id: $GROUP/Microsoft.Network/virtualNetworks/hub, use_remote_gateways: «true|false»}
last-deny-rule:
  why: An explicit deny comes after every allow.
  resources: |
    azurerm_network_security_rule.https: {<<: &rule {resource_group_name: prod, network_security_group_name: web, direction: Inbound, source_port_range: "*", destination_address_prefix: "*", source_address_prefix: "*"},
      name: https, priority: 200, access: Allow, protocol: Tcp, destination_port_range: "443"}
    «|azurerm_network_security_rule.deny: {<<: *rule, name: deny, priority: 4096, access: Deny, protocol: "*", destination_port_range: "*"}»
reader-added:
  why: A group may read one resource.
  resources: |
    «|azurerm_role_assignment.read: {scope: $GROUP/Microsoft.Web/sites/shop, role_definition_name: Reader, principal_id: 00000000-0000-0000-0000-000000000011}»
plan-scales-out:
  why: More workers are added.
  resources: |
    azurerm_service_plan.web: {name: web, resource_group_name: prod, location: westeurope, os_type: Linux, sku_name: P1v3, worker_count: «2|4»}
storage-allows-another-office:
  why: One address joins the list.
  resources: |
    azurerm_storage_account.app: {name: exampleapp, resource_group_name: prod, location: westeurope, account_tier: Standard, account_replication_type: ZRS, network_rules: {default_action: Deny, ip_rules: [198.51.100.7«|, 203.0.113.9»]}}
vault-policy-gains-list:
  why: An application may also list secrets.
  resources: |
    azurerm_key_vault_access_policy.app: {key_vault_id: $GROUP/Microsoft.KeyVault/vaults/example, tenant_id: 00000000-0000-0000-0000-000000000002, object_id: 00000000-0000-0000-0000-000000000011, secret_permissions: [Get«|, List»]}
