package kubernetes

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/text"
)

const (
	// pluginExtension is a cluster's settings for its plugin.
	pluginExtension = "client.authentication.k8s.io/exec"
	maxStderr       = 300
)

// plugin is a program that prints credentials, as the kubeconfigs of EKS, GKE and AKS have.
type plugin struct {
	APIVersion string   `yaml:"apiVersion"`
	Command    string   `yaml:"command"`
	Args       []string `yaml:"args"`
	Env        []struct {
		Name  string `yaml:"name"`
		Value string `yaml:"value"`
	} `yaml:"env"`
	ProvideClusterInfo bool   `yaml:"provideClusterInfo"`
	InteractiveMode    string `yaml:"interactiveMode"`
}

// execCredential is both the request to a plugin and its response.
type execCredential struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Spec       struct {
		Cluster     *execCluster `json:"cluster,omitempty"`
		Interactive bool         `json:"interactive"`
	} `json:"spec"`
	Status struct {
		Token       string    `json:"token"`
		Certificate string    `json:"clientCertificateData"`
		Key         string    `json:"clientKeyData"`
		Expiry      time.Time `json:"expirationTimestamp"`
	} `json:"status,omitzero"`
}

type execCluster struct {
	Server     string `json:"server"`
	ServerName string `json:"tls-server-name,omitempty"`
	Insecure   bool   `json:"insecure-skip-tls-verify,omitempty"`
	CA         []byte `json:"certificate-authority-data,omitempty"`
	Proxy      string `json:"proxy-url,omitempty"`
}

// run gives the plugin no terminal, since a renewal cannot wait for a person.
func (p *plugin) run(ctx context.Context, dir string, c execCluster) (credential, time.Time, error) {
	request := execCredential{APIVersion: p.APIVersion, Kind: "ExecCredential"}
	if p.ProvideClusterInfo {
		request.Spec.Cluster = &c
	}
	encoded, err := json.Marshal(request)
	if err != nil {
		return credential{}, time.Time{}, err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, p.Command, p.Args...)
	cmd.Dir = dir
	cmd.Env = os.Environ()
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	for _, variable := range p.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	cmd.Env = append(cmd.Env, "KUBERNETES_EXEC_INFO="+string(encoded))
	output, err := cmd.Output()
	// A run collects every child that ends, and may get to this one first. The output then tells the result.
	if err != nil && !errors.Is(err, syscall.ECHILD) {
		message := text.Printable(text.Clip(string(bytes.TrimSpace(stderr.Bytes())), maxStderr))
		return credential{}, time.Time{}, fmt.Errorf("the kubeconfig's exec plugin %q: %w: %s", p.Command, err, message)
	}
	var answer execCredential
	err = json.Unmarshal(output, &answer)
	status := answer.Status
	if err != nil || (status.Token == "" && status.Certificate == "") {
		return credential{}, time.Time{}, fmt.Errorf("the kubeconfig's exec plugin %q gave no credentials", p.Command)
	}
	given := credential{token: status.Token}
	if status.Certificate != "" {
		given.certificate, err = tls.X509KeyPair([]byte(status.Certificate), []byte(status.Key))
	}
	return given, status.Expiry, err
}
