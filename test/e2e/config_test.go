package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"testing"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/test/internal/sample"
)

func (s *scenario) configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: s.Meta(name)}
}

func (s *scenario) secret(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: s.Meta(name)}
}

// configured mounts a ConfigMap and a Secret that Flagger copies, and a ConfigMap whose name only looks like a copy's.
func configured(s *scenario) {
	settings, password, lookalike := s.configMap("settings"), s.secret("password"), s.configMap("db-primary")
	settings.Data, password.StringData = map[string]string{"colour": "blue"}, map[string]string{"value": "first-secret"}
	lookalike.Annotations = map[string]string{"flagger.app/config-tracking": "disabled"}
	s.Others = append(s.Others, settings, password, lookalike)
	mount(settings.Name, password.Name)(sample.Template(s.Target))
}

func mount(configMap, secret string) func(*corev1.PodTemplateSpec) {
	named := func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }
	return func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{
			{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: named(configMap)}},
			{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: named(secret)}},
			{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: named("db-primary")}},
		}
	}
}

func (s *scenario) cloneOf(name string) string {
	promotion := sha256.Sum256([]byte(string(s.Canary.UID) + sample.Template(get(s, s.Primary())).Annotations["flagger-id"]))
	return fmt.Sprintf("%s-promoted-%x", name, promotion[:4])
}

func TestUnchangedConfiguration(t *testing.T) {
	s := deploy(t, configured, longDrain)
	s.deleteCanary(foreground)
	s.awaitWaiting(v1alpha1.PhaseReverting, v1alpha1.ReasonDraining)
	await(s, s.secret("password-primary"), "the collector", func(copied *corev1.Secret) bool { return len(copied.OwnerReferences) == 1 })
	assert.NotNil(t, get(s, s.configMap("settings-primary")))

	s.endDrain(s.Canary)
	s.requireClean()
	assert.Nil(t, get(s, s.configMap("settings-primary")))
	assert.Nil(t, get(s, s.secret("password-primary")))
	assert.NotNil(t, get(s, s.configMap("db-primary")))
}

func TestRejectedConfigMap(t *testing.T) {
	s := deploy(t, configured, failingAnalysis)
	s.rejectConfigMap()
	clone := s.cloneOf("settings")

	s.deleteCanary()
	s.requireClean(mount(clone, "password"))
	assert.Equal(t, "red", get(s, s.configMap("settings")).Data["colour"])
	assert.Equal(t, "blue", get(s, s.configMap(clone)).Data["colour"])
	assert.True(t, ownedBy(get(s, s.configMap(clone)), s.Target))
	assert.Equal(t, []string{"data of ConfigMap/settings"}, s.receipt().SetAside)
	assert.Equal(t, []string{"ConfigMap/" + clone}, s.receipt().Cloned)
}

func TestChangedSecret(t *testing.T) {
	t.Parallel()
	blocked := func(t *testing.T) *scenario {
		s := deploy(t, configured, endlessAnalysis)
		update(s, s.secret("password"), func(password *corev1.Secret) { password.Data["value"] = []byte("second-secret") })
		s.deleteCanary()
		assert.Contains(t, s.awaitBlocked(v1alpha1.ReasonSecretChanged), "Secret/password")

		stored, err := json.Marshal(get(s, s.Plan()))
		require.NoError(t, err)
		assert.NotContains(t, string(stored), "-secret")
		return s
	}
	t.Run("latest", func(t *testing.T) {
		s := blocked(t)
		s.annotate(s.Canary, v1alpha1.RevisionAnnotation, "latest")
		s.requireClean()
	})
	t.Run("promoted", func(t *testing.T) {
		s := blocked(t)
		clone := s.cloneOf("password")
		s.annotate(s.Canary, v1alpha1.RevisionAnnotation, "promoted")
		s.requireClean(mount("settings", clone))
		assert.Equal(t, "first-secret", string(get(s, s.secret(clone)).Data["value"]))
		assert.Equal(t, "second-secret", string(get(s, s.secret("password")).Data["value"]))
	})
}

// addSibling deploys a second application in the same namespace, made like the first.
func (s *scenario) addSibling(name string) *scenario {
	sibling := s.addUnguardedSibling(name)
	sibling.awaitGuarded()
	return sibling
}

func (s *scenario) addUnguardedSibling(name string) *scenario {
	sibling := &scenario{t: s.t, cluster: s.cluster, App: sample.New(s.Client, s.Namespace)}
	labels := map[string]string{"app": name}
	target := &appsv1.Deployment{ObjectMeta: s.Meta(name), Spec: *s.deployment().Spec.DeepCopy()}
	target.Spec.Selector, target.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: labels}, labels
	sibling.Target, sibling.Service = target, nil
	sibling.Canary.Name, sibling.Canary.Spec.TargetRef.Name, sibling.Canary.Labels = name, name, s.Canary.Labels

	s.create(sibling.Target)
	s.create(sibling.Canary)
	sibling.awaitPhase(flaggerv1.CanaryPhaseInitialized)
	return sibling
}

func TestCopySharedWithAnotherCanary(t *testing.T) {
	s := deploy(t, configured)
	sibling := s.addSibling("api")
	s.deleteCanary()
	s.requireClean()

	shared := get(s, s.configMap("settings-primary"))
	require.NotNil(t, shared)
	var owners []string
	for _, owner := range shared.OwnerReferences {
		owners = append(owners, owner.Kind+"/"+owner.Name)
	}
	assert.ElementsMatch(t, []string{"Canary/api", "RevertPlan/api"}, owners)

	s.delete(sibling.Canary)
	s.awaitGone(sibling.Canary, shared)
}
