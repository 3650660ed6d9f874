# A root module to try lockd with. It needs no provider and no cloud account: a local daemon stores its state.
terraform {
  backend "http" {}
}

variable "seconds" {
  description = "How long the apply takes."
  default     = 1
}

variable "crash" {
  description = "Whether Terraform is killed in the middle of the apply."
  default     = false
}

resource "terraform_data" "slow" {
  triggers_replace = timestamp()

  provisioner "local-exec" {
    command = var.crash ? "kill -9 $PPID" : "sleep ${var.seconds}"
  }
}
