package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
)

// auditLog counts one user's requests.
type auditLog struct{ path, user string }

// calls leaves out watches, events, leases and discovery.
type calls struct {
	// byKind counts by verb and resource, and byApp by the application that an object is named after.
	byKind, byApp map[string]int
	total         int
}

func (a auditLog) during(do func() error) (calls, error) {
	counted := calls{byKind: map[string]int{}, byApp: map[string]int{}}
	file, err := os.Open(a.path)
	if err != nil {
		return counted, err
	}
	defer file.Close()
	if _, err := file.Seek(0, io.SeekEnd); err != nil {
		return counted, err
	}
	if err := do(); err != nil {
		return counted, err
	}

	lines := bufio.NewScanner(file)
	for lines.Scan() {
		var request struct {
			Verb           string
			User           struct{ Username string }
			ObjectRef      struct{ Resource, Subresource, Name string }
			ResponseStatus struct{ Code int }
		}
		// The first and the last line may be cut.
		if json.Unmarshal(lines.Bytes(), &request) != nil || request.User.Username != a.user {
			continue
		}
		ref := request.ObjectRef
		if request.Verb == "watch" || ref.Resource == "" || ref.Resource == "leases" || ref.Resource == "events" && request.Verb != "list" {
			continue
		}
		kind := strings.TrimSuffix(request.Verb+" "+ref.Resource+"/"+ref.Subresource, "/")
		if request.ResponseStatus.Code >= 400 {
			kind += fmt.Sprintf(" (%d)", request.ResponseStatus.Code)
		}
		counted.total++
		counted.byKind[kind]++
		if app, _, _ := strings.Cut(ref.Name, "-"); app != "" {
			counted.byApp[app]++
		}
	}
	return counted, lines.Err()
}

func (c calls) String() string {
	parts := make([]string, 0, len(c.byKind))
	for _, kind := range slices.Sorted(maps.Keys(c.byKind)) {
		parts = append(parts, fmt.Sprintf("%d %s", c.byKind[kind], kind))
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}
