resource "aws_security_group" "web" {
  name = "web"

  ingress {
    protocol    = "tcp"
    from_port   = 22
    to_port     = 22
    cidr_blocks = ["0.0.0.0/0"]
  }
}

resource "aws_db_instance" "orders" {
  #checkov:skip=CKV_AWS_157:One zone is enough here.
  engine         = "postgres"
  instance_class = "db.t3.micro"
  password       = "CANARY-password"
}

module "cache" {
  source = "./modules/disk"
}
