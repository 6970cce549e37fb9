package daemon

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
)

const configFlag = "config"

// A parser sets flags from the command line, then the environment, then the
// config file. The first of them to name a flag decides it.
type parser struct {
	usage, about string
	help         io.Writer
	argument     argument
	groups       []group
	// shared, if set, are the only flags that the environment and the file give.
	// The file's other keys are taken to be for another command.
	shared []string

	flags map[string]*flag.FlagSet // the set that holds each flag
	set   map[string]bool
}

// A group is flags under one heading of the help.
type group struct {
	title string
	sets  []*flag.FlagSet
}

type argument struct {
	name, help string
	value      *string
}

// An assignment is one value for a flag, and where the user wrote it.
type assignment struct{ name, text, origin string }

func (p *parser) parse(args []string) error {
	if err := p.index(); err != nil {
		return err
	}
	for _, source := range []func() ([]assignment, error){
		func() ([]assignment, error) { return p.fromArgs(args) }, p.fromEnvironment, p.fromConfig,
	} {
		assignments, err := source()
		if errors.Is(err, flag.ErrHelp) {
			p.writeHelp()
			return err
		}
		if err == nil {
			err = p.assign(assignments)
		}
		if err != nil {
			return usageError{err}
		}
	}
	return nil
}

func (p *parser) index() (err error) {
	p.flags, p.set = map[string]*flag.FlagSet{}, map[string]bool{}
	for _, g := range p.groups {
		for _, set := range g.sets {
			set.VisitAll(func(f *flag.Flag) {
				if p.flags[f.Name] != nil {
					err = fmt.Errorf("the program defines --%s, and so does package daemon or another of its flag sets; rename it", f.Name)
				}
				p.flags[f.Name] = set
			})
		}
	}
	return err
}

func (p *parser) given(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return p.set[name] })
}

func (p *parser) assign(assignments []assignment) error {
	decided := maps.Clone(p.set)
	for _, a := range assignments {
		if decided[a.name] {
			continue
		}
		f := p.flags[a.name].Lookup(a.name)
		if word, ok := boolWords[strings.ToLower(a.text)]; ok && isBool(f) {
			a.text = word
		}
		if err := p.flags[a.name].Set(a.name, a.text); err != nil {
			return fmt.Errorf("%s: cannot use %.80q: %w", a.origin, a.text, explain(f, err))
		}
		p.set[a.name] = true
	}
	return nil
}

var boolWords = map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}

func isBool(f *flag.Flag) bool {
	value, ok := f.Value.(interface{ IsBoolFlag() bool })
	return ok && value.IsBoolFlag()
}

// explain improves on all that package flag says of a bad number or duration.
func explain(f *flag.Flag, err error) error {
	if err.Error() != "parse error" {
		return err
	}
	if isBool(f) {
		return errors.New("want true or false")
	}
	kind, _ := flag.UnquoteUsage(&flag.Flag{Value: f.Value})
	return errors.New("want a value of type " + kind)
}

func (p *parser) fromArgs(args []string) (assignments []assignment, err error) {
	var plain []string
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		if arg == "--" {
			plain = append(plain, args...)
			break
		}
		if len(arg) < 2 || arg[0] != '-' {
			plain = append(plain, arg)
			continue
		}
		name, text, hasText := strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
		switch {
		case p.flags[name] == nil && (name == "help" || name == "h"):
			return nil, flag.ErrHelp
		case p.flags[name] == nil:
			return nil, fmt.Errorf("unknown flag --%s%s", name, p.suggest(name, "--"))
		case hasText:
		case isBool(p.flags[name].Lookup(name)):
			text = "true"
		case len(args) == 0 || strings.HasPrefix(args[0], "--"):
			return nil, fmt.Errorf("--%s needs a value", name)
		default:
			text, args = args[0], args[1:]
		}
		assignments = append(assignments, assignment{name, text, "--" + name})
	}
	if len(plain) > 0 && p.argument.value != nil {
		*p.argument.value, plain = plain[0], plain[1:]
	}
	if len(plain) > 0 {
		return nil, fmt.Errorf("unexpected argument %q", plain[0])
	}
	return assignments, nil
}

func variable(name string) string {
	return "ACTORD_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
}

func (p *parser) fromEnvironment() (assignments []assignment, _ error) {
	for _, name := range slices.Sorted(maps.Keys(p.flags)) {
		if text := os.Getenv(variable(name)); text != "" && (p.shared == nil || slices.Contains(p.shared, name)) {
			assignments = append(assignments, assignment{name, text, variable(name)})
		}
	}
	return assignments, nil
}

func (p *parser) fromConfig() (assignments []assignment, _ error) {
	path := p.flags[configFlag].Lookup(configFlag).Value.String()
	if path == "" {
		return nil, nil
	}
	entries, err := readConfig(path)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, e := range entries {
		name, origin := e.key, fmt.Sprintf("%s:%d", path, e.line)
		if p.flags[name] == nil {
			name = strings.ReplaceAll(name, "_", "-")
		}
		switch {
		case p.shared != nil && !slices.Contains(p.shared, name):
			continue
		case p.flags[name] == nil:
			return nil, fmt.Errorf("%s: unknown key %.80q%s", origin, e.key, p.suggest(name, ""))
		case name == configFlag:
			return nil, fmt.Errorf("%s: one config file cannot name another", origin)
		case seen[name]:
			return nil, fmt.Errorf("%s: %s is set twice", origin, name)
		case len(e.values) > 1 && !takesList(p.flags[name].Lookup(name)):
			return nil, fmt.Errorf("%s: %s takes one value, not a list", origin, name)
		}
		seen[name] = true
		for _, text := range e.values {
			assignments = append(assignments, assignment{name, text, origin + ": " + name})
		}
	}
	return assignments, nil
}

// takesList is false for flags that are known to keep only their last value.
func takesList(f *flag.Flag) bool {
	_, single := f.Value.(flag.Getter)
	return !single
}
