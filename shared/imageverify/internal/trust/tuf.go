package trust

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"
	"github.com/theupdateframework/go-tuf/v2/metadata/config"
	"github.com/theupdateframework/go-tuf/v2/metadata/trustedmetadata"
	"github.com/theupdateframework/go-tuf/v2/metadata/updater"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/guard"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/textfile"
)

const (
	targetName   = "trusted_root.json"
	maxFileBytes = 1 << 20
)

// mirror is a TUF repository. It holds in memory what a TUF client keeps on disk, so that the repository cannot be rolled back.
type mirror struct {
	url    string
	client *http.Client
	// root is the latest root.json.
	root                          []byte
	rootVersion, timestampVersion int64
}

func readTUFRoot(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	data = textfile.Decode(data)
	if _, err := trustedmetadata.New(data); err != nil {
		return nil, fmt.Errorf("%s is not a TUF root.json: %w", file, err)
	}
	return data, nil
}

func (r *Roots) newMirror(address string, root []byte, addresses policy.Addresses) (*source, error) {
	target, err := url.Parse(address)
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, errors.New("want a URL that starts with http:// or https://")
	}
	m := &mirror{url: address, root: root, client: r.config.Guard.Client(guard.Reach{Host: target.Host, Addresses: addresses})}
	return &source{name: target.Host + target.Path, period: tufPeriod, fetch: m.fetch}, nil
}

func (m *mirror) fetch(ctx context.Context) ([]byte, error) {
	settings, err := config.New(m.url, m.root)
	if err != nil {
		return nil, err
	}
	// The updater looks for earlier files even without its cache.
	settings.DisableLocalCache, settings.LocalMetadataDir = true, os.DevNull
	settings.Fetcher = fetcher(func(address string, limit int64) ([]byte, error) { return m.download(ctx, address, limit) })
	update, err := updater.New(settings)
	if err != nil {
		return nil, err
	}
	if err := update.Refresh(); err != nil {
		return nil, err
	}
	if err := m.advance(update.GetTrustedMetadataSet()); err != nil {
		return nil, err
	}
	target, err := update.GetTargetInfo(targetName)
	if err != nil {
		return nil, err
	}
	_, data, err := update.DownloadTarget(target, "", "")
	return data, err
}

func (m *mirror) advance(trusted trustedmetadata.TrustedMetadata) error {
	rootVersion, timestampVersion := trusted.Root.Signed.Version, trusted.Timestamp.Signed.Version
	// A new root may restart the versions, which is how a repository recovers from a stolen key.
	if rootVersion == m.rootVersion && timestampVersion < m.timestampVersion {
		return fmt.Errorf("the repository went back from version %d to %d", m.timestampVersion, timestampVersion)
	}
	root, err := trusted.Root.ToBytes(false)
	if err == nil {
		m.root, m.rootVersion, m.timestampVersion = root, rootVersion, timestampVersion
	}
	return err
}

func (m *mirror) download(ctx context.Context, address string, limit int64) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, guard.WithoutURL(err)
	}
	data, err := guard.Fetch(m.client, request, min(limit, maxFileBytes))
	// The updater asks for newer roots until one is not found, for which a bucket may answer 403.
	if answer, ok := errors.AsType[*guard.StatusError](err); ok && (answer.Status == http.StatusNotFound || answer.Status == http.StatusForbidden) {
		return nil, &metadata.ErrDownloadHTTP{StatusCode: http.StatusNotFound, URL: request.URL.Host + request.URL.Path}
	}
	return data, err
}

type fetcher func(address string, limit int64) ([]byte, error)

func (f fetcher) DownloadFile(address string, limit int64, _ time.Duration) ([]byte, error) {
	return f(address, limit)
}
