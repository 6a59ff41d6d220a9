package incident

import (
	"crypto/ed25519"
	"errors"
	"io"
	"regexp"

	"github.com/mr-tron/base58"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/keyutil"
)

// PublicKey returns the public half of a signing key, as Restate's SDKs take it.
func PublicKey(privatePEM []byte) (string, error) {
	parsed, _ := keyutil.ParsePrivateKeyPEM(privatePEM) // Any failure has the same cure.
	private, isEd25519 := parsed.(ed25519.PrivateKey)
	if !isEd25519 {
		return "", errors.New("it holds no Ed25519 private key in PEM. openssl genpkey -algorithm ed25519 makes one")
	}
	return "publickeyv1_" + base58.Encode(private.Public().(ed25519.PublicKey)), nil
}

var loadedKey = regexp.MustCompile(`(?s)Loaded request identity key.{0,100}?(publickeyv1_[0-9A-Za-z]+)`)

// LoggedKey finds the key that a node has loaded. A log also repeats what services say, so it must name only one.
func LoggedKey(log io.Reader) (string, error) {
	text, err := io.ReadAll(log)
	if err != nil {
		return "", err
	}
	keys := sets.New[string]()
	for _, match := range loadedKey.FindAllSubmatch(text, -1) {
		keys.Insert(string(match[1]))
	}
	if keys.Len() != 1 {
		return "", errors.New("the node's log does not name exactly one key. " +
			"It names the key when the node starts, so run kubectl restate restart first")
	}
	return sets.List(keys)[0], nil
}
