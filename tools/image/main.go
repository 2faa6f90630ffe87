// Command image packs one static program into an image archive, with no daemon and no base image.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	if len(os.Args) < 4 {
		fmt.Fprintln(os.Stderr, "usage: image ARCHIVE TAG PROGRAM [NAME=VALUE...]")
		os.Exit(2)
	}
	if err := pack(os.Args[1], os.Args[2], os.Args[3], os.Args[4:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func pack(archive, tag, program string, env []string) error {
	reference, err := name.NewTag(tag)
	if err != nil {
		return err
	}
	layer, err := layerWith(program)
	if err != nil {
		return err
	}
	architecture, err := architectureOf(program)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/" + filepath.Base(program)}, User: "65532", Env: env},
	})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	return tarball.WriteToFile(archive, reference, image)
}

func architectureOf(program string) (string, error) {
	executable, err := elf.Open(program)
	if err != nil {
		return "", err
	}
	defer executable.Close() //nolint:errcheck // It was only read.
	architecture, known := map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}[executable.Machine]
	if !known {
		return "", fmt.Errorf("%s is built for %s, but only amd64 and arm64 are supported", program, executable.Machine)
	}
	return architecture, nil
}

func layerWith(program string) (v1.Layer, error) {
	content, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	// It keeps its name, which the API server takes for a Kubernetes client's field manager.
	contents := fstest.MapFS{filepath.Base(program): {Data: content, Mode: 0o755}}
	executable, err := elf.NewFile(bytes.NewReader(content))
	if err != nil {
		return nil, fmt.Errorf("%s is not a Linux program: %w", program, err)
	}
	// A position-independent program needs the loader, even if it uses no library.
	if section := executable.Section(".interp"); section != nil {
		path, err := section.Data()
		if err != nil {
			return nil, err
		}
		loader := strings.Trim(string(path), "/\x00")
		if content, err = os.ReadFile("/" + loader); err != nil {
			return nil, err
		}
		contents[loader] = &fstest.MapFile{Data: content, Mode: 0o755}
	}

	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	if err := errors.Join(files.AddFS(contents), files.Close()); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(layer.Bytes())), nil },
		tarball.WithCompressionLevel(gzip.BestSpeed))
}
