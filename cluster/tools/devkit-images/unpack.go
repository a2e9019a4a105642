package main

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/containerd/containerd/v2/core/content"
	imagearchive "github.com/containerd/containerd/v2/core/images/archive"
	"github.com/containerd/containerd/v2/pkg/archive"
	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/containerd/containerd/v2/plugins/content/local"
	"github.com/containerd/continuity/fs"
	"github.com/opencontainers/go-digest"
)

// read copies an archive in Docker's or OCI's format, compressed or not, into an OCI layout.
func read(ctx context.Context, file, layout string) error {
	store, err := local.NewStore(layout)
	if err != nil {
		return err
	}
	return withDecompressed(file, func(stream io.Reader) error {
		descriptor, err := imagearchive.ImportIndex(ctx, store, stream)
		if err != nil {
			return err
		}
		index, err := content.ReadBlob(ctx, store, descriptor)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(layout, "index.json"), index, 0o600)
	})
}

// unpack applies the layers to folder/root and prints the digest of each. No path or link leads outside.
// It also copies the image's passwd and group into folder, since either may be a link within the image.
func unpack(ctx context.Context, folder string, layers []string) error {
	root := filepath.Join(folder, "root")
	if err := os.MkdirAll(root, 0o755); err != nil {
		return err
	}
	for _, layer := range layers {
		err := withDecompressed(layer, func(stream io.Reader) error { return apply(ctx, root, stream) })
		if err != nil {
			return err
		}
	}
	for _, name := range []string{"passwd", "group"} {
		source, err := fs.RootPath(root, "/etc/"+name)
		if err != nil {
			return err
		}
		info, err := os.Stat(source)
		if errors.Is(err, os.ErrNotExist) || (err == nil && !info.Mode().IsRegular()) {
			continue
		}
		if err := fs.CopyFile(filepath.Join(folder, name), source); err != nil {
			return err
		}
	}
	return nil
}

func apply(ctx context.Context, root string, layer io.Reader) error {
	digester := digest.Canonical.Digester()
	layer = io.TeeReader(layer, digester.Hash())
	if _, err := archive.Apply(ctx, root, layer, archive.WithNoSameOwner(), archive.WithFilter(fitToOneUser)); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, layer); err != nil { // the padding after the last entry counts too
		return err
	}
	fmt.Println(digester.Digest())
	return nil
}

// fitToOneUser drops what an ordinary user cannot make, and what is unsafe in a file that this user owns.
func fitToOneUser(entry *tar.Header) (bool, error) {
	if entry.Typeflag == tar.TypeBlock || entry.Typeflag == tar.TypeChar {
		return false, nil
	}
	entry.PAXRecords = nil // extended attributes, such as file capabilities
	entry.Mode &^= 0o6000  // setuid and setgid
	entry.Mode |= 0o400
	if entry.Typeflag == tar.TypeDir {
		entry.Mode |= 0o700
	}
	return true, nil
}

func withDecompressed(file string, use func(io.Reader) error) error {
	raw, err := os.Open(file)
	if err != nil {
		return err
	}
	defer raw.Close()
	stream, err := compression.DecompressStream(raw)
	if err != nil {
		return err
	}
	defer stream.Close()
	return use(stream)
}
