resource "aws_ebs_volume" "this" {
  count             = 2
  availability_zone = "us-east-1a"
  size              = 1
}
