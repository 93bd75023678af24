locals {
  tags = { team = "shop" }
}

resource "terraform_data" "server" {
  count = 3
  input = { size = "small", tags = local.tags }
}
