package workload

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// The kinds of configuration that Flagger copies.
const (
	ConfigMap = "ConfigMap"
	Secret    = "Secret"
)

// Configs lists, once each, the ConfigMaps and Secrets that template uses in places that Flagger tracks.
func Configs(template *corev1.PodTemplateSpec) []v1alpha1.Reference {
	var configs []v1alpha1.Reference
	for _, use := range usesOf(template) {
		if !slices.Contains(configs, use.config) {
			configs = append(configs, use.config)
		}
	}
	return configs
}

// RenameConfigs gives the listed ConfigMaps and Secrets their new names, wherever template uses them.
func RenameConfigs(template *corev1.PodTemplateSpec, names map[v1alpha1.Reference]string) {
	for _, use := range usesOf(template) {
		if name, listed := names[use.config]; listed {
			*use.field = name
		}
	}
}

// configUse is one mention of a configuration, with the field that holds its name.
type configUse struct {
	config v1alpha1.Reference
	field  *string
}

type configUses []configUse

func usesOf(template *corev1.PodTemplateSpec) configUses {
	var uses configUses
	for _, volume := range template.Spec.Volumes {
		uses.addVolume(volume)
	}
	for _, container := range slices.Concat(template.Spec.InitContainers, template.Spec.Containers) {
		uses.addContainer(container)
	}
	return uses
}

func (u *configUses) add(kind string, field *string) {
	*u = append(*u, configUse{v1alpha1.Reference{APIVersion: "v1", Kind: kind, Name: *field}, field})
}

func (u *configUses) addVolume(volume corev1.Volume) {
	switch {
	case volume.ConfigMap != nil:
		u.add(ConfigMap, &volume.ConfigMap.Name)
	case volume.Secret != nil:
		u.add(Secret, &volume.Secret.SecretName)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				u.add(ConfigMap, &source.ConfigMap.Name)
			}
			if source.Secret != nil {
				u.add(Secret, &source.Secret.Name)
			}
		}
	}
}

func (u *configUses) addContainer(container corev1.Container) {
	for _, variable := range container.Env {
		switch source := variable.ValueFrom; {
		case source == nil:
		case source.ConfigMapKeyRef != nil:
			u.add(ConfigMap, &source.ConfigMapKeyRef.Name)
		case source.SecretKeyRef != nil:
			u.add(Secret, &source.SecretKeyRef.Name)
		}
	}
	for _, source := range container.EnvFrom {
		switch {
		case source.ConfigMapRef != nil:
			u.add(ConfigMap, &source.ConfigMapRef.Name)
		case source.SecretRef != nil:
			u.add(Secret, &source.SecretRef.Name)
		}
	}
}

// SourceOf returns the configuration that config is a copy of, if its name is that of one of Flagger's copies.
func SourceOf(config v1alpha1.Reference) (source v1alpha1.Reference, isCopy bool) {
	config.Name, isCopy = strings.CutSuffix(config.Name, PrimarySuffix)
	return config, isCopy && config.Name != "" && (config.Kind == ConfigMap || config.Kind == Secret)
}
