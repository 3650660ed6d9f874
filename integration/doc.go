// Package integration tests lockd as its users meet it: the real binary, with real Terraform and OpenTofu, on
// each store. It is a module of its own, so that what the tests depend on stays out of lockd's dependencies.
package integration
