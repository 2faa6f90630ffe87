package mesh

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// unmetCondition says which of the wanted conditions is false or out of date. One that is absent does not count.
func unmetCondition(obj *unstructured.Unstructured, conditions []node, wanted ...string) string {
	for _, condition := range conditions {
		switch kind := condition.text("type"); {
		case !slices.Contains(wanted, kind):
		case outdated(obj, condition):
			return fmt.Sprintf("%s is not reported for generation %d yet", kind, obj.GetGeneration())
		case condition.text("status") != "True":
			return fmt.Sprintf("%s is %s (%s: %s)", kind, condition.text("status"), condition.text("reason"), condition.text("message"))
		}
	}
	return ""
}

// outdated reports whether a report is about an earlier generation. One that names none counts as current.
func outdated(obj *unstructured.Unstructured, report node) bool {
	observed := report.number("observedGeneration", 0)
	return observed > 0 && observed < obj.GetGeneration()
}
