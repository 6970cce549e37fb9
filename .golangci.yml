version: "2"
linters:
  default: standard
  disable: [govet] # .ci/run runs go vet itself
  enable: [errorlint, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    errcheck:
      # Output to a terminal or a buffer: there is nowhere to report its failure.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true
formatters:
  enable: [gofmt]
run:
  allow-parallel-runners: true
