terraform {
  backend "http" {}
}

variable "seconds" {
  description = "How long the apply takes."
  default     = 1
}

# It needs no provider and no cloud account.
resource "terraform_data" "slow" {
  triggers_replace = timestamp()

  provisioner "local-exec" {
    command = "sleep ${var.seconds}"
  }
}
