package up

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/plimsoll-io/plimsoll/shared/pki"
)

// API is how to reach admission's gRPC API with every right.
type API struct {
	Addr     string `json:"addr"`
	CAFile   string `json:"caFile"`
	CertFile string `json:"certFile"`
	KeyFile  string `json:"keyFile"`
}

// issueAPICredentials writes a client certificate. Only this run's admission trusts its CA, so it gives no rights in a cluster.
func (d *stateDir) issueAPICredentials(addr string, ca *pki.CA) error {
	cert, key, err := ca.IssueUser("plimsoll-up", user.SystemPrivilegedGroup)
	if err != nil {
		return err
	}
	d.api = &API{Addr: addr, CAFile: d.caFile(), CertFile: filepath.Join(d.keys, "client.crt"), KeyFile: filepath.Join(d.keys, "client.key")}
	return errors.Join(os.WriteFile(d.api.CertFile, cert, 0o600), os.WriteFile(d.api.KeyFile, key, 0o600))
}

// ReadAPI finds the API of the run that uses a state folder.
func ReadAPI(dir string) (*API, error) {
	file := (&stateDir{path: dir}).file()
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no `plimsoll up` is ready in %s", dir)
	}
	if err != nil {
		return nil, err
	}
	var state upFile
	if err := json.Unmarshal(data, &state); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if state.API == nil {
		return nil, errors.New("that `plimsoll up` does not run admission, which serves the API")
	}
	return state.API, nil
}
