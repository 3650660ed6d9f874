apiVersion: v2
name: lockd
description: Locks for Terraform, OpenTofu and Pulumi runs that free themselves when the run dies
type: application
version: 0.1.0
appVersion: devel
kubeVersion: ">=1.27.0-0"
