package crd_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/openapi"
	"k8s.io/client-go/openapi/openapitest"
	"sigs.k8s.io/yaml"

	"github.com/canary-revert/revert/internal/crd"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

func serving(document openapitest.FakeGroupVersion) openapi.Client {
	return openapitest.FakeClient{PathsMap: map[string]openapi.GroupVersion{"apis/canary-revert.io/v1alpha1": document}}
}

// publishing returns a cluster that has the embedded CRD, with an edit to the fields of its status.
func publishing(t *testing.T, edit func(status map[string]apiextensionsv1.JSONSchemaProps)) openapi.Client {
	var definition apiextensionsv1.CustomResourceDefinition
	require.NoError(t, yaml.Unmarshal(crd.Manifest, &definition))
	plan := definition.Spec.Versions[0].Schema.OpenAPIV3Schema
	edit(plan.Properties["status"].Properties)
	encoded, err := json.Marshal(plan)
	require.NoError(t, err)
	return serving(openapitest.FakeGroupVersion{GVSpec: fmt.Appendf(nil, `{"components": {"schemas": {"io.canary-revert.v1alpha1.RevertPlan": %s}}}`, encoded)})
}

func TestIsOutdated(t *testing.T) {
	type fields = map[string]apiextensionsv1.JSONSchemaProps
	down := errors.New("down")
	for name, c := range map[string]struct {
		cluster          openapi.Client
		outdated, failed bool
	}{
		"the embedded CRD": {cluster: publishing(t, func(fields) {})},
		"a newer one": {cluster: publishing(t, func(status fields) {
			status["schema"].Properties["later"] = apiextensionsv1.JSONSchemaProps{Type: "boolean"}
		})},
		"one without the mark":     {cluster: publishing(t, func(status fields) { delete(status, "schema") }), outdated: true},
		"one with a part of it":    {cluster: publishing(t, func(status fields) { delete(status["schema"].Properties, "setbacks") }), outdated: true},
		"no CRD":                   {cluster: openapitest.FakeClient{}},
		"a group without the kind": {cluster: serving(openapitest.FakeGroupVersion{GVSpec: []byte("{}")})},
		"no list of schemas":       {cluster: openapitest.FakeClient{ForcedErr: down}, failed: true},
		"no schema":                {cluster: serving(openapitest.FakeGroupVersion{ForcedErr: down}), failed: true},
		"a malformed schema":       {cluster: serving(openapitest.FakeGroupVersion{GVSpec: []byte("<html>")}), failed: true},
	} {
		outdated, err := crd.IsOutdated(c.cluster)
		assert.Equal(t, c.outdated, outdated, name)
		assert.Equal(t, c.failed, err != nil, name)
	}
}

func TestStoresNeedsTheWholeMark(t *testing.T) {
	assert.True(t, crd.Stores(v1alpha1.RevertPlanStatus{Schema: crd.Schema()}))
	assert.False(t, crd.Stores(v1alpha1.RevertPlanStatus{Schema: &v1alpha1.Schema{}}))
	assert.False(t, crd.Stores(v1alpha1.RevertPlanStatus{}))
}
