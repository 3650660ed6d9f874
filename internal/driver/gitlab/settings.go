package gitlab

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"
)

// settings are those of the http backend.
type settings struct {
	Address       string `json:"address"`
	LockAddress   string `json:"lock_address"`
	LockMethod    string `json:"lock_method"`
	UnlockAddress string `json:"unlock_address"`
	UnlockMethod  string `json:"unlock_method"`

	Username string            `json:"username"`
	Password string            `json:"password"`
	Headers  map[string]string `json:"headers"`

	SkipCertVerification bool   `json:"skip_cert_verification"`
	CA                   string `json:"client_ca_certificate_pem"`
	Certificate          string `json:"client_certificate_pem"`
	PrivateKey           string `json:"client_private_key_pem"`

	RetryMax     json.Number `json:"retry_max"`
	RetryWaitMin json.Number `json:"retry_wait_min"`
	RetryWaitMax json.Number `json:"retry_wait_max"`

	// addressIsFixed is set if TF_HTTP_ADDRESS has no effect.
	addressIsFixed bool
}

// readSettings fills in from the environment what the configuration leaves unset, as Terraform does.
func readSettings(config json.RawMessage) (settings, error) {
	var s settings
	if len(config) > 0 {
		err := json.Unmarshal(config, &s)
		if err != nil {
			return s, fmt.Errorf("reading the settings of the http backend: %w", err)
		}
	}
	s.addressIsFixed = s.Address != ""
	for variable, setting := range map[string]*string{
		"ADDRESS":                   &s.Address,
		"USERNAME":                  &s.Username,
		"PASSWORD":                  &s.Password,
		"LOCK_ADDRESS":              &s.LockAddress,
		"LOCK_METHOD":               &s.LockMethod,
		"UNLOCK_ADDRESS":            &s.UnlockAddress,
		"UNLOCK_METHOD":             &s.UnlockMethod,
		"CLIENT_CA_CERTIFICATE_PEM": &s.CA,
		"CLIENT_CERTIFICATE_PEM":    &s.Certificate,
		"CLIENT_PRIVATE_KEY_PEM":    &s.PrivateKey,
		"RETRY_MAX":                 (*string)(&s.RetryMax),
		"RETRY_WAIT_MIN":            (*string)(&s.RetryWaitMin),
		"RETRY_WAIT_MAX":            (*string)(&s.RetryWaitMax),
	} {
		*setting = cmp.Or(*setting, os.Getenv("TF_HTTP_"+variable))
	}
	return s, nil
}

func (s settings) tls() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: s.SkipCertVerification}
	if s.CA != "" {
		config.RootCAs = x509.NewCertPool()
		found := config.RootCAs.AppendCertsFromPEM([]byte(s.CA))
		if !found {
			return nil, errors.New("client_ca_certificate_pem holds no certificate")
		}
	}
	if s.Certificate != "" || s.PrivateKey != "" {
		pair, err := tls.X509KeyPair([]byte(s.Certificate), []byte(s.PrivateKey))
		if err != nil {
			return nil, fmt.Errorf("client_certificate_pem and client_private_key_pem: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// retries is how often a failed call is repeated, and the first and the longest wait between two attempts.
type retries struct {
	count          int
	first, longest time.Duration
}

func (s settings) retries() (retries, error) {
	count, mostErr := strconv.Atoi(string(cmp.Or(s.RetryMax, "2")))
	first, firstErr := strconv.Atoi(string(cmp.Or(s.RetryWaitMin, "1")))
	longest, longestErr := strconv.Atoi(string(cmp.Or(s.RetryWaitMax, "30")))
	if cmp.Or(mostErr, firstErr, longestErr) != nil {
		return retries{}, errors.New("retry_max, retry_wait_min and retry_wait_max must be whole numbers")
	}
	return retries{count, time.Duration(first) * time.Second, time.Duration(longest) * time.Second}, nil
}
