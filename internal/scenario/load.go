package scenario

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/actord/actord/runtime/sim"
)

// An Error says where a scenario is wrong, and why.
type Error struct {
	File    string
	Line    int
	Problem string
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Problem) }

// Load reads the scenario at path or, if there is no such file, the built-in
// one of that name. The model is resolved.
func Load(path string) (sim.Model, error) {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		if text, ok := Builtin(path); ok {
			return Parse(path, text)
		}
		return sim.Model{}, fmt.Errorf("there is no file %q, and no built-in scenario of that name (%s)", path, oneOf(Builtins()))
	}
	if err != nil {
		return sim.Model{}, err
	}
	defer file.Close() //nolint:errcheck // only read
	text, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return sim.Model{}, err
	}
	return Parse(path, text)
}

// Parse reads a scenario's text into a resolved model. Any error is an
// [*Error] that gives name as the file.
func Parse(name string, text []byte) (sim.Model, error) {
	model, problem := parse(text)
	if problem != nil {
		problem.File = name
		return sim.Model{}, problem
	}
	return model, nil
}

func parse(text []byte) (sim.Model, *Error) {
	root, problem := parseTree(text)
	if problem != nil {
		return sim.Model{}, problem
	}
	d := &decoder{lines: map[string]int{}}
	model := d.model(root)
	if d.err != nil {
		return sim.Model{}, d.err
	}
	model, err := model.Resolve()
	if wrong, ok := errors.AsType[*sim.ModelError](err); ok {
		return sim.Model{}, &Error{Line: d.line(wrong.Path), Problem: printable(wrong.Error())}
	}
	return model, nil
}
