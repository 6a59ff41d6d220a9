package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"errors"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const entryPoint = "/app/" + product

// writeImage writes the image of every architecture as one OCI archive.
func (r *release) writeImage() error {
	r.image = mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, arch := range r.archs {
		image, err := r.imageFor(arch)
		if err != nil {
			return err
		}
		r.image = mutate.AppendManifests(r.image, mutate.IndexAddendum{
			Add: image, Descriptor: oci.Descriptor{Platform: &oci.Platform{OS: "linux", Architecture: arch}},
		})
	}
	folder, err := layout.Write(filepath.Join(r.scratch, "image"), empty.Index)
	if err != nil {
		return err
	}
	names := layout.WithAnnotations(map[string]string{
		"org.opencontainers.image.ref.name": r.version,
		"io.containerd.image.name":          r.repository() + ":" + r.version,
	})
	if err := folder.AppendIndex(r.image, names); err != nil {
		return err
	}
	return archive(os.DirFS(string(folder)), r.file(product+"_"+r.version+"_image.tar"))
}

func (r *release) imageFor(arch string) (oci.Image, error) {
	program, err := os.ReadFile(r.binary(product, "linux", arch))
	if err != nil {
		return nil, err
	}
	var content bytes.Buffer
	files := tar.NewWriter(&content)
	for _, folder := range []string{"app/", "etc/", "etc/ssl/", "etc/ssl/certs/"} {
		err = errors.Join(err, files.WriteHeader(&tar.Header{Name: folder, Typeflag: tar.TypeDir, Mode: 0o755}))
	}
	add := func(name string, mode int64, data []byte) error {
		headerErr := files.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(data))})
		_, err := files.Write(data)
		return errors.Join(headerErr, err)
	}
	err = errors.Join(err,
		add(entryPoint[1:], 0o755, program),
		add("etc/ssl/certs/ca-certificates.crt", 0o644, roots()),
		files.Close(),
	)
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}

	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &oci.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: oci.RootFS{Type: "layers"},
		Config: oci.Config{
			Entrypoint: []string{entryPoint}, User: "1000:3000", ExposedPorts: map[string]struct{}{"8080/tcp": {}},
			Labels: map[string]string{
				"org.opencontainers.image.version":  r.version,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// roots returns Mozilla's certificate authorities, less those that it trusts only under a condition.
func roots() []byte {
	var certificates []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			certificates = append(certificates, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return certificates
}

func (r *release) pushImage() error {
	reference, err := name.NewTag(r.repository() + ":" + r.version)
	if err != nil {
		return err
	}
	log.Println("Pushing", reference)
	return remote.WriteIndex(reference, r.image, remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

func archive(folder fs.FS, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	files := tar.NewWriter(file)
	return errors.Join(files.AddFS(folder), files.Close(), file.Close())
}
