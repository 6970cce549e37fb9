package main

import (
	"fmt"
	"strings"

	"github.com/actord/actord/internal/display/table"
	"github.com/actord/actord/internal/scenario"
)

func init() {
	register("scenarios", "List the built-in scenarios, or print one to start from.", &scenariosCommand{})
}

type scenariosCommand struct {
	Name string `arg:"" optional:"" help:"The scenario to print."`
	JSON bool   `help:"Print the list as JSON."`
}

func (c *scenariosCommand) Run(con *console) error {
	if c.Name != "" {
		text, ok := scenario.Builtin(c.Name)
		if !ok {
			return usageError{fmt.Errorf("unknown scenario %q; use one of %s", c.Name, strings.Join(scenario.Builtins(), ", "))}
		}
		if c.JSON {
			return usageError{fmt.Errorf("--json is for the list; %q is printed as YAML", c.Name)}
		}
		return con.print(string(text))
	}

	type entry struct {
		Name    string `json:"name"`
		Summary string `json:"summary"`
	}
	var entries []entry
	list := table.New("scenario", "shows").Labels(2)
	for _, name := range scenario.Builtins() {
		text, _ := scenario.Builtin(name)
		summary, _, _ := strings.Cut(strings.TrimPrefix(string(text), "# "), "\n")
		entries = append(entries, entry{name, summary})
		list.Add(name, summary)
	}
	if c.JSON {
		return con.printJSON(entries)
	}
	return con.print(list.String())
}
