package sim

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/qos"
)

const (
	maxTenantKinds = 64
	maxTenants     = 1_000_000_000 // of one kind
	maxRetries     = 1000
)

func (c *checker) classes(path string, flow *Flow) {
	c.duration(path+".patience", flow.Patience, 0)
	c.require(flow.Patience == 0 || flow.Subscribes == "", path+".patience", "a flow that subscribes has no callers")
	c.require(len(flow.Classes) <= graph.MaxClasses, path+".classes", "there are %d; the limit is %d", len(flow.Classes), graph.MaxClasses)
	flow.Tenants, flow.Classes = c.tenants(path, flow.Tenants), slices.Clone(flow.Classes)
	names := map[string]bool{}
	for i := range flow.Classes {
		class, path := &flow.Classes[i], fmt.Sprintf("%s.classes[%d]", path, i)
		c.uniqueName(path+".name", class.Name, names)
		c.part(path, &class.Part)
		if class.Cost == (qos.Func{}) {
			class.Cost = flow.Cost
		}
		err := class.Cost.Validate()
		c.require(err == nil, path+".cost", "%v", err)
		c.duration(path+".patience", class.Patience, 0)
		c.require(class.Patience == 0 || flow.Subscribes == "", path+".patience", "a flow that subscribes has no callers")
		if class.Patience, class.Tenants = cmp.Or(class.Patience, flow.Patience), c.tenants(path, class.Tenants); len(class.Tenants) == 0 {
			class.Tenants = flow.Tenants
		}
	}
}

func (c *checker) tenants(path string, tenants []Tenant) []Tenant {
	c.require(len(tenants) <= maxTenantKinds, path+".tenants", `there are %d; the limit is %d, and "count" is for more`, len(tenants), maxTenantKinds)
	tenants, names := slices.Clone(tenants), map[string]bool{}
	for i := range tenants {
		tenant, path := &tenants[i], fmt.Sprintf("%s.tenants[%d]", path, i)
		c.uniqueName(path+".name", tenant.Name, names)
		c.part(path, &tenant.Part)
		tenant.Count = cmp.Or(tenant.Count, 1)
		c.require(tenant.Count > 0 && tenant.Count <= maxTenants, path+".count", "must be from 1 to %d", maxTenants)
	}
	return tenants
}

func (c *checker) part(path string, part *float64) {
	*part = cmp.Or(*part, 1)
	c.require(*part >= minShare && *part <= maxShare, path+".part", "must be from 1e-9 to 1e9")
}

func (c *checker) retries(path string, stage *Stage) {
	c.require(stage.Fails >= 0 && stage.Fails < 1, path+".fails", "must be a chance, from 0 and below 1")
	c.require(stage.Retries >= 0 && stage.Retries <= maxRetries, path+".retries", "must be from 0 to %d", maxRetries)
	c.duration(path+".backoff", stage.Backoff, 0)
	c.duration(path+".max_backoff", stage.MaxBackoff, 0)
	c.require(stage.MaxBackoff == 0 || stage.Backoff > 0 && stage.Backoff <= stage.MaxBackoff, path+".max_backoff", "needs a backoff that is above 0, and no longer than it")
}

// subscription gives a subscriber the arrivals that its publisher's deliveries amount to.
func (c *checker) subscription(path string, flow *Flow, earlier []Flow) {
	i := slices.IndexFunc(earlier, func(other Flow) bool { return other.Name == flow.Subscribes })
	if c.require(i >= 0 || flow.Subscribes == "", path+".subscribes", "no earlier flow is named %q", flow.Subscribes); i < 0 {
		return
	}
	publisher, delivered := earlier[i], 0.0
	for j, visits := range publisher.visits() {
		if publisher.isLast(j) {
			delivered += visits * publisher.Stages[j].yield()
		}
	}
	flow.Arrivals = publisher.Arrivals
	flow.Arrivals.Every = min(max(chance.Duration(float64(publisher.Arrivals.Every)/delivered), 1), maxSpan)
}
