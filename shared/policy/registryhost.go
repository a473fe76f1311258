package policy

import "strings"

// DockerHub is the host of the images that name none.
const DockerHub = "docker.io"

// CanonicalHost gives the same text for all the spellings of one registry.
func CanonicalHost(host string) string {
	host = strings.ToLower(host)
	if name, port, found := strings.Cut(host, ":"); found && !strings.HasPrefix(host, "[") && (port == "443" || strings.HasPrefix(port, "0")) {
		host = strings.TrimSuffix(name+":"+strings.TrimLeft(port, "0"), ":443")
	}
	switch host {
	case "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com":
		return DockerHub
	}
	return host
}
