//go:build linux

package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/util/cert"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// cloudCertificate is self-signed, for the hosts of the region "test".
var cloudCertificate tls.Certificate

func cloudCAFile() string { return filepath.Join(Bed.Folder, "cloud-ca.pem") }

func makeCloudCertificates() error {
	certificates, key, err := cert.GenerateSelfSignedCertKey("*.env.test.restate.cloud", nil, []string{"tunnel.test.restate.cloud", "proxy.example"})
	if err != nil {
		return err
	}
	cloudCertificate, err = tls.X509KeyPair(certificates, key)
	return errors.Join(err, os.WriteFile(cloudCAFile(), certificates, 0o600))
}

// cloud stands in for Restate Cloud: TLS and a token before a real admin API, and the tunnel's far end.
type cloud struct {
	token atomic.Value
	// tunnels are the tunnel names that Restate has called.
	tunnels sync.Map
}

// startCloud serves the environment env_abc. In-process tunnels lead to the Services of one namespace.
func startCloud(w *World, restate bed.Restate, namespace string) *cloud {
	w.Helper()
	c := &cloud{}
	for _, host := range []string{"abc.env.test.restate.cloud", "tunnel.test.restate.cloud", "proxy.example"} {
		Bed.AddHost(host, bed.NodeAddress)
	}
	serve := func(port string, handler http.Handler) {
		listener, err := net.Listen("tcp", net.JoinHostPort(bed.NodeAddress, port))
		w.Must(err)
		server := &http.Server{Handler: handler, TLSConfig: &tls.Config{Certificates: []tls.Certificate{cloudCertificate}}}
		go func() { _ = server.ServeTLS(listener, "", "") }()
		w.Cleanup(func() { _ = server.Close() })
	}

	adminURL, err := url.Parse(restate.Admin())
	w.Must(err)
	admin := httputil.NewSingleHostReverseProxy(adminURL)
	serve("9070", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != fmt.Sprint("Bearer ", c.token.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		admin.ServeHTTP(w, r)
	}))

	h2c := &http.Transport{Protocols: new(http.Protocols)}
	h2c.Protocols.SetUnencryptedHTTP2(true)
	serve("9080", &httputil.ReverseProxy{Transport: h2c, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		// /ENVIRONMENT/TUNNEL/SCHEME/HOST/PORT/PATH
		parts := strings.SplitN(r.In.URL.Path, "/", 7)
		tunnel, host := parts[2], parts[4]
		c.tunnels.Store(tunnel, true)
		if host == "in-process" {
			host = tunnel + "." + namespace + ".svc.cluster.local"
		}
		r.Out.URL = &url.URL{Scheme: parts[3], Host: net.JoinHostPort(host, parts[5]), Path: "/" + parts[6]}
	}})
	return c
}

func (c *cloud) called(tunnel string) bool {
	_, called := c.tunnels.Load(tunnel)
	return called
}
