// Package hash names the versions of a RestateDeployment.
//
// The hash is the Rust operator's. Changing any byte of its input would roll out every service anew.
package hash

import (
	"encoding/binary"
	"hash/fnv"

	"k8s.io/utils/ptr"
)

// Alphabet holds the characters of a hash.
const Alphabet = "456789bcdf"

// Inputs are what makes one version differ from another.
type Inputs struct {
	// Template is the result of Text.
	Template    string
	Cluster     string
	ServicePath string
	UseHTTP11   bool
	// Tunnel is set if the pods open their own tunnel.
	Tunnel *Tunnel
}

// Tunnel is what pods need to reach Restate Cloud themselves.
type Tunnel struct {
	// EnvironmentID includes the prefix "env_".
	EnvironmentID    string
	Region           string
	SigningPublicKey string
	ProxyBaseURL     string
}

// Hash returns the suffix of the version's name. A nil collision count gives another hash than a count of zero.
func (in Inputs) Hash(collisions *int32) string {
	data := []byte(in.Template + in.Cluster + in.ServicePath)
	if in.UseHTTP11 {
		data = append(data, "use_http11"...)
	}
	tunnel := in.Tunnel
	if tunnel != nil {
		data = append(data, "tunnel_mode=in-process"...)
		for _, value := range []string{tunnel.EnvironmentID, tunnel.Region, tunnel.SigningPublicKey} {
			data = appendSized(data, value)
		}
		if tunnel.ProxyBaseURL != "" {
			data = appendSized(append(data, "proxy_base_url="...), tunnel.ProxyBaseURL)
		}
	}
	if collisions != nil {
		data = binary.BigEndian.AppendUint32(data, uint32(*collisions)) //nolint:gosec // Only the bits are hashed.
	}

	digest := fnv.New64a()
	_, _ = digest.Write(data) // A hash never fails.
	var hash []byte
	for rest := digest.Sum64() >> 32; rest > 0; rest /= 10 {
		hash = append(hash, Alphabet[rest%10])
	}
	return string(hash)
}

// Hashes returns each hash that these inputs can have had, the current one first. It also tries collision counts
// above the given one, because the count is kept in status, which a restore from backup loses.
func (in Inputs) Hashes(collisions *int32) []string {
	const searched = 8
	hashes := []string{in.Hash(collisions), in.Hash(nil)}
	known := min(max(ptr.Deref(collisions, 0), 0), 100)
	for count := range known + searched {
		hashes = append(hashes, in.Hash(&count))
	}
	return hashes
}

func appendSized(data []byte, value string) []byte {
	return append(binary.BigEndian.AppendUint64(data, uint64(len(value))), value...)
}
