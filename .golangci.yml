version: "2"
linters:
  default: standard
  enable:
    [bodyclose, errorlint, lll, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars, usetesting]
  settings:
    errcheck:
      # A command has nowhere to report that its own output failed.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    lll:
      line-length: 120
      tab-width: 4
    misspell:
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
