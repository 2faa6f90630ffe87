package compat

import (
	"go/constant"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// constantKinds says what a constant is, by a word that its Go name starts or ends with.
var constantKinds = []string{"Reason", "Phase", "Outcome", "Condition", "Annotation", "Finalizer", "FieldManager"}

// constants reads the values from what the compiler exports for a source tree, since reflection cannot list constants.
func constants(t *testing.T, source string) (names []string) {
	exports := run(t, source, "go", "list", raceFlag(), "-export", "-f", "{{.ImportPath}} {{.Export}}", "./pkg/apis/v1alpha1", "./internal/preview", "./internal/cli")
	for line := range strings.Lines(exports) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) { return os.Open(file) }).Import(path)
		require.NoError(t, err)
		for _, name := range compiled.Scope().Names() {
			declared, is := compiled.Scope().Lookup(name).(*types.Const)
			if kind := kindOf(name); is && kind != "" && declared.Exported() && declared.Val().Kind() == constant.String {
				names = append(names, kind+" "+constant.StringVal(declared.Val()))
			}
		}
	}
	require.NotEmpty(t, names)
	return names
}

func kindOf(name string) string {
	for _, kind := range constantKinds {
		if strings.HasPrefix(name, kind) || strings.HasSuffix(name, kind) {
			return strings.ToLower(kind)
		}
	}
	return ""
}
