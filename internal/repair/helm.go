package repair

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/gitops"
	"github.com/canary-revert/revert/internal/nextapply"
)

// FromHelm returns the manifests of the newest revision of a target's Helm release that had a Canary for it, and names that revision.
// The name is "" if there is none, or if the user may not list Secrets.
// https://github.com/helm/helm/blob/v4.2.0/pkg/storage/driver/util.go
func FromHelm(ctx context.Context, live client.Reader, target client.Object) (_ Manifests, revision string, err error) {
	release := gitops.HelmReleaseOf(target)
	if len(validation.IsValidLabelValue(release.Name)) > 0 || release.Name == "" || release.Namespace == "" {
		return Manifests{}, "", nil
	}
	var history corev1.SecretList
	if err := live.List(ctx, &history, client.InNamespace(release.Namespace), client.MatchingLabels{"owner": "helm", "name": release.Name}); apierrors.IsForbidden(err) {
		return Manifests{}, "", nil
	} else if err != nil {
		return Manifests{}, "", fmt.Errorf("list the history of Helm release %s: %w", release, err)
	}
	numberOf := func(secret corev1.Secret) int {
		number, _ := strconv.Atoi(secret.Labels["version"]) // Helm has written it.
		return number
	}
	slices.SortFunc(history.Items, func(a, b corev1.Secret) int { return numberOf(b) - numberOf(a) })
	for _, secret := range history.Items {
		// A revision that cannot be read must not keep an application down.
		if manifests, err := manifestsIn(secret, release.Namespace); err == nil && manifests.CanaryOf(target) != nil {
			return manifests, fmt.Sprintf("revision %d of Helm release %s", numberOf(secret), release.Name), nil
		}
	}
	return Manifests{}, "", nil
}

// largestHelmRelease bounds what a Secret may unpack to.
const largestHelmRelease = 64 << 20

func manifestsIn(secret corev1.Secret, namespace string) (Manifests, error) {
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
	if err != nil {
		return Manifests{}, err
	}
	var release struct{ Manifest string }
	if err := json.NewDecoder(io.LimitReader(unpacked, largestHelmRelease)).Decode(&release); err != nil {
		return Manifests{}, err
	}
	objects, err := nextapply.Parse(secret.Name, release.Manifest)
	if err != nil {
		return Manifests{}, err
	}
	return manifestsAmong(objects, namespace)
}
