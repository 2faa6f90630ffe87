// Package crd holds the RevertPlan CRD, and tells whether a cluster's is as new.
//
// Helm does not upgrade CRDs, and the API server silently drops the fields that an older one does not know.
package crd

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/openapi"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Manifest is a copy that make generate keeps current.
//
//go:embed crd.yaml
var Manifest []byte

const (
	// Apply is the command that installs or upgrades the CRD.
	Apply = "kubectl apply --server-side --force-conflicts -f -"
	// Outdated says what an older CRD means, and how to replace it.
	Outdated = "the RevertPlan CRD is older than revert and drops fields that a hand-back needs, so none will begin. Run: revert crd | " + Apply
)

// Schema returns the mark to write into a plan's status.
func Schema() *v1alpha1.Schema {
	return &v1alpha1.Schema{Setbacks: true, Checks: true, Rolling: true, Floors: true}
}

// Stores reports whether a status, as the API server gave it, has all of that mark.
func Stores(status v1alpha1.RevertPlanStatus) bool {
	return status.Schema != nil && *status.Schema == *Schema()
}

// IsOutdated reads the schema that a cluster publishes, which takes neither a permission nor a write. A missing CRD is not outdated.
func IsOutdated(cluster openapi.Client) (bool, error) {
	paths, err := cluster.Paths()
	if err != nil {
		return false, fmt.Errorf("read the cluster's schemas: %w", err)
	}
	published, served := paths["apis/"+v1alpha1.GroupVersion.String()]
	if !served {
		return false, nil
	}
	encoded, err := published.Schema(runtime.ContentTypeJSON)
	if err != nil {
		return false, fmt.Errorf("read the schema of RevertPlans: %w", err)
	}
	var document struct {
		Components struct {
			Schemas map[string]apiextensionsv1.JSONSchemaProps `json:"schemas"`
		} `json:"components"`
	}
	if err := json.Unmarshal(encoded, &document); err != nil {
		return false, fmt.Errorf("decode the schema of RevertPlans: %w", err)
	}
	plan, served := document.Components.Schemas["io.canary-revert.v1alpha1."+v1alpha1.Kind]
	known := plan.Properties["status"].Properties["schema"].Properties
	mark, err := runtime.DefaultUnstructuredConverter.ToUnstructured(Schema())
	return served && slices.ContainsFunc(slices.Collect(maps.Keys(mark)), func(field string) bool { return known[field].Type == "" }), err
}
