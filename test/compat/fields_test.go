package compat

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/canary-revert/revert/internal/cli"
	"github.com/canary-revert/revert/internal/preview"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// crdFields returns the path and type of each field of the RevertPlan CRD in a source tree.
func crdFields(t *testing.T, source string) (names []string) {
	manifest, err := os.ReadFile(filepath.Join(source, "config/crd/bases/canary-revert.io_revertplans.yaml"))
	require.NoError(t, err)
	var crd apiextensionsv1.CustomResourceDefinition
	require.NoError(t, yaml.Unmarshal(manifest, &crd))
	for _, version := range crd.Spec.Versions {
		if version.Served {
			names = append(names, schemaFields("crd "+version.Name+" ", version.Schema.OpenAPIV3Schema)...)
		}
	}
	require.NotEmpty(t, names)
	return names
}

func schemaFields(path string, schema *apiextensionsv1.JSONSchemaProps) (names []string) {
	if schema.Items != nil {
		return schemaFields(path+"[]", schema.Items.Schema)
	}
	for name, field := range schema.Properties {
		names = append(names, path+"."+name+" "+field.Type)
		names = append(names, schemaFields(path+"."+name, &field)...)
	}
	return names
}

// outputFields covers the receipt, and one item each of plan -o json and status -o json.
func outputFields() []string {
	return slices.Concat(
		jsonFields("json receipt ", reflect.TypeFor[v1alpha1.Receipt]()),
		jsonFields("json plan ", reflect.TypeFor[preview.Forecast]()),
		jsonFields("json status ", reflect.TypeFor[cli.Status]()),
	)
}

func jsonFields(path string, of reflect.Type) (names []string) {
	switch kind := of.Kind(); {
	case kind == reflect.Pointer:
		return jsonFields(path, of.Elem())
	case kind == reflect.Slice:
		return jsonFields(path+"[]", of.Elem())
	case kind == reflect.Map:
		return jsonFields(path+".*", of.Elem())
	case kind != reflect.Struct || reflect.PointerTo(of).Implements(reflect.TypeFor[json.Marshaler]()):
		return nil
	}
	for field := range of.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && name == "":
			names = append(names, jsonFields(path, field.Type)...)
		case field.IsExported() && name != "-":
			inner := path + "." + cmp.Or(name, field.Name)
			names = append(names, inner)
			names = append(names, jsonFields(inner, field.Type)...)
		}
	}
	return names
}

func versionFields(t *testing.T, binary string) (names []string) {
	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(run(t, "", binary, "version", "-o", "json")), &fields))
	for name := range fields {
		names = append(names, "json version ."+name)
	}
	return names
}
