# Helm templates are left out: they are not YAML until they are rendered, and a named one is an error.
- id: lockd-lint
  name: lockd lint
  description: Find what will orphan a Terraform, OpenTofu or Pulumi lock, or lose its state.
  entry: lockd lint
  language: golang
  types: [yaml]
  exclude: (^|/)templates/
  require_serial: true
- id: lockd-lint-system
  name: lockd lint
  description: The same check, with the lockd that is on PATH.
  entry: lockd lint
  language: system
  types: [yaml]
  exclude: (^|/)templates/
  require_serial: true
