package localcluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// providerCRDsEnv names a folder of providers' real CRDs, which take the place of the stand-ins.
const providerCRDsEnv = "REVERT_PROVIDER_CRDS"

// moduleCRDs are the real schemas that come with Go modules.
var moduleCRDs = []struct{ module, file string }{
	{"github.com/fluxcd/flagger@" + flaggerVersion, "artifacts/flagger/crd.yaml"},
	{"sigs.k8s.io/gateway-api@v1.6.3", "config/crd/standard/gateway.networking.k8s.io_httproutes.yaml"},
	{"istio.io/api@v1.32.0", "kubernetes/customresourcedefinitions.gen.yaml"},
}

// standIn is a kind that is served without a schema.
type standIn struct {
	group, kind, plural string
	versions            []string
}

var standIns = []standIn{
	{"keda.sh", "ScaledObject", "scaledobjects", []string{"v1alpha1"}},
}

func (s standIn) definition() *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: s.plural + "." + s.group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: s.group,
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: s.kind, Plural: s.plural, Singular: strings.ToLower(s.kind)},
		},
	}
	for i, version := range s.versions {
		crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: version, Served: true, Storage: i == 0,
			Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
			Schema: &apiextensionsv1.CustomResourceValidation{
				OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
			},
		})
	}
	return crd
}

func (c *Cluster) installManifests(ctx context.Context) error {
	kubectl := func(args ...string) error {
		_, err := output(ctx, "", c.Kubectl(), append([]string{"--kubeconfig", c.Kubeconfig, "--cache-dir", c.path("kubectl")}, args...)...)
		return err
	}

	create := []string{"create", "--validate=false",
		"-f", filepath.Join(c.tools.root, "config", "crd", "bases"),
		"-f", filepath.Join(c.tools.root, "config", "rbac"),
	}
	for _, file := range c.tools.crdFiles {
		create = append(create, "-f", file)
	}
	if dir := os.Getenv(providerCRDsEnv); dir != "" {
		create = append(create, "-f", dir)
	}
	if err := kubectl(create...); err != nil {
		return err
	}

	if err := apiextensionsv1.AddToScheme(c.Client.Scheme()); err != nil {
		return err
	}
	for _, kind := range standIns {
		if err := c.Client.Create(ctx, kind.definition()); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("create a stand-in for %s: %w", kind.kind, err)
		}
	}
	return kubectl("wait", "--for=condition=Established", "--timeout=2m", "customresourcedefinitions", "--all")
}
