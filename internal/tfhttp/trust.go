package tfhttp

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
)

// TrustVariable gives Terraform's http backend the authorities to trust, as PEM text, in place of the system's.
const TrustVariable = "TF_HTTP_CLIENT_CA_CERTIFICATE_PEM"

// maxTrust is within the 128 KiB that Linux allows one variable.
const maxTrust = 100 << 10

// Trust returns a value for [TrustVariable]: the certificates in file, and none of the keys that it may hold too.
func Trust(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("reading the CA certificate: %w", err)
	}
	var certificates strings.Builder
	block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\ufeff")))
	for block != nil {
		if block.Type == "CERTIFICATE" {
			certificates.Write(pem.EncodeToMemory(block))
		}
		block, rest = pem.Decode(rest)
	}
	if certificates.Len() > maxTrust {
		return "", fmt.Errorf("%s is too large to give to Terraform: the limit is %d KiB; "+
			"name a file with only the daemon's CA", file, maxTrust>>10)
	}
	return certificates.String(), nil
}
