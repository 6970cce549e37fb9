package main

import (
	"strings"

	"github.com/actord/actord/internal/cluster/certs"
)

func init() {
	register("certs", "Make a cluster's certificate authority, node certificates and gossip key.", &certsCommand{})
}

type certsCommand struct {
	Dir   string   `arg:"" help:"Where to write them. An authority and gossip key that are already there are used."`
	Nodes []string `arg:"" name:"node" help:"The name of each node that needs a certificate."`
	JSON  bool     `help:"Print the result as JSON."`
}

func (c *certsCommand) Run(con *console) error {
	for _, node := range c.Nodes {
		if err := certs.CheckName(node); err != nil {
			return usageError{err}
		}
	}
	written, err := certs.Issue(c.Dir, c.Nodes...)
	if err != nil {
		return err
	}
	if c.JSON {
		return con.printJSON(struct {
			Files []string `json:"files"`
		}{written})
	}
	if err := con.print(strings.Join(written, "\n") + "\n"); err != nil {
		return err
	}
	con.notef("give each node ca.pem, gossip.key and its own two files; ca-key.pem is needed only to add nodes, so keep it off them")
	return nil
}
