package scenario

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/runtime/sim"
)

// A Scenario is a model, and what its file says besides.
type Scenario struct {
	sim.Model
	// Burst has only the time scales of burst control.
	Burst burst.Config
	// Policy is the one that a plan goes by, or nil.
	Policy policies.Policy
	// Nodes has the node of each server that names one.
	Nodes map[string]string
}

// An Error says where a scenario is wrong, and why.
type Error struct {
	File    string
	Line    int
	Problem string
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Problem) }

// Load reads the scenario at path or, if there is no such file, the built-in
// one of that name. The model is resolved.
func Load(path string) (Scenario, error) {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		if text, ok := Builtin(path); ok {
			return Parse(path, text)
		}
		return Scenario{}, fmt.Errorf("there is no file %q, and no built-in scenario of that name (%s)", path, oneOf(Builtins()))
	}
	if err != nil {
		return Scenario{}, err
	}
	defer file.Close() //nolint:errcheck // only read
	text, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return Scenario{}, err
	}
	return Parse(path, text)
}

// Parse reads a scenario's text and resolves its model. Any error is an
// [*Error] that gives name as the file.
func Parse(name string, text []byte) (Scenario, error) {
	s, problem := parse(text)
	if problem != nil {
		problem.File = name
		return Scenario{}, problem
	}
	return s, nil
}

func parse(text []byte) (Scenario, *Error) {
	root, problem := parseTree(text)
	if problem != nil {
		return Scenario{}, problem
	}
	d := &decoder{lines: map[string]int{}}
	s := d.scenario(root)
	if d.err != nil {
		return Scenario{}, d.err
	}
	var err error
	s.Model, err = s.Resolve()
	if wrong, ok := errors.AsType[*sim.ModelError](err); ok {
		return Scenario{}, &Error{Line: d.line(wrong.Path), Problem: printable(wrong.Error())}
	}
	return s, nil
}
