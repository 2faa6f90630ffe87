package localcluster

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// releasedCommit is the last release, with which every later version must stay compatible.
const releasedCommit = "20c9430bd1bbc4e5d031849c0c2388d2f0805307"

// InstallReleased unpacks the source of the last release, and returns its folder.
func InstallReleased(ctx context.Context, progress io.Writer) (string, error) {
	t, err := install(ctx, progress, installer.forComparisons)
	if err != nil {
		return "", err
	}
	return t.released, nil
}

func (in installer) forComparisons(ctx context.Context, t *tools) error {
	// This comes before the cache, which would hide a shallow clone until the day that it is emptied.
	if _, err := output(ctx, in.root, "git", "cat-file", "-e", releasedCommit+"^{commit}"); err != nil {
		return fmt.Errorf("this checkout lacks the released commit %.7s; in a shallow clone, run git fetch --unshallow: %w", releasedCommit, err)
	}
	t.released = filepath.Join(in.cache, "released-"+releasedCommit[:12])
	return in.once(t.released, "unpacking the released source", func(partial string) error {
		if err := os.Mkdir(partial, 0o750); err != nil {
			return err
		}
		archive := partial + ".tar"
		defer os.RemoveAll(archive)
		if _, err := output(ctx, in.root, "git", "archive", "--output", archive, releasedCommit); err != nil {
			return err
		}
		_, err := output(ctx, partial, "tar", "-xf", archive)
		return err
	})
}
