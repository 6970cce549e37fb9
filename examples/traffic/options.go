package main

import (
	"cmp"
	"errors"
	"io"
	"math"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/policies"
)

type options struct {
	Input     *string           `group:"Input" placeholder:"FILE|DIR|URL|-" help:"Replay these fixes: a table with time, latitude and longitude, or GPX, NMEA, GeoLife or GTFS-realtime. Or poll a GTFS-realtime URL."`
	Poll      time.Duration     `group:"Input" placeholder:"TIME" help:"How often to ask the URL. Default: 15s."`
	Header    map[string]string `group:"Input" mapsep:"none" placeholder:"NAME=VALUE" help:"Send this header to the URL, such as a key."`
	Column    map[string]string `group:"Input" mapsep:"none" placeholder:"ROLE=HEADING" help:"Say which column is the time, latitude, longitude, speed, vehicle, ns or ew. The last four may be none."`
	Live      bool              `group:"Input" help:"Take fixes from standard input as they come, until it ends or Ctrl-C."`
	Speedup   *float64          `group:"Input" placeholder:"N" help:"Replay at N times the fixes' own pace; 0 is as fast as possible. Default: 0, but the generated day takes ${day}."`
	SpeedUnit gps.Unit          `group:"Input" placeholder:"UNIT" help:"km/h, mph, m/s or knots. Default: from the column's name, else from the distances covered."`
	DateOrder gps.DateOrder     `group:"Input" placeholder:"dmy|mdy|ymd" help:"How to read 01/02/2024 or 240201, where no date in the file shows it."`
	Seed      *uint64           `group:"Input" placeholder:"N" help:"Seed of the generated day. Default: 1."`

	Policy    []string `group:"Scheduling" placeholder:"NAME" help:"Run once under each of these: ${policies}. Default: lookahead, and for the generated day fifo too, unless it is watched, kept or on several machines."`
	Workers   int      `group:"Scheduling" placeholder:"N" default:"2" help:"Workers that the flows compete for. Default: ${default}."`
	Objective float64  `group:"Scheduling" placeholder:"FRACTION" help:"Ask that this part of the alerts, such as 0.99, be within 20 ms, rather than give a late one a price."`

	JSON    bool   `group:"Output" name:"json" help:"Print JSON, not tables."`
	Map     string `group:"Output" placeholder:"FILE.svg" help:"Draw the map."`
	GeoJSON string `group:"Output" name:"geojson" placeholder:"FILE" help:"Write the map as GeoJSON."`
	DataDir string `group:"Output" placeholder:"DIR" help:"Keep checkpoints, results and the archive here, and go on from them when run again."`
	Admin   string `group:"Output" placeholder:"ADDR" help:"Serve the dashboard, with a live map, on this address, such as :7780."`

	Nodes       int           `group:"Cluster" placeholder:"N" default:"1" help:"Run as N processes on this machine."`
	Node        string        `group:"Cluster" placeholder:"NAME" help:"This node's name. Default: the host's."`
	Listen      string        `group:"Cluster" placeholder:"ADDR" help:"Listen for other nodes on this address."`
	Advertise   string        `group:"Cluster" placeholder:"ADDR" help:"The address that other nodes dial, if it is not --listen."`
	MinNodes    int           `group:"Cluster" placeholder:"N" help:"Wait for N nodes, this one included, before starting."`
	Join        []string      `group:"Cluster" placeholder:"ADDR" help:"Run stages for the node at this address, which has the input, until Ctrl-C."`
	Certs       string        `group:"Cluster" placeholder:"DIR" help:"Use mutual TLS, with what \"actord certs\" wrote to this directory."`
	Insecure    bool          `group:"Cluster" help:"Allow --listen off loopback without --certs."`
	FailAfter   time.Duration `group:"Cluster" placeholder:"TIME" help:"How long a node may be silent. Default: 10s."`
	Etcd        []string      `group:"Cluster" placeholder:"ADDR" help:"Find the other nodes in this etcd, and go on when any dies. Give each the same input."`
	Checkpoints string        `group:"Cluster" placeholder:"DIR|URL" help:"With --etcd: a directory that all nodes share, for all that --data-dir keeps. Or s3://BUCKET/PREFIX, beside a --data-dir that they share."`
	Child       bool          `hidden:"" help:"Stop when standard input ends."`

	policies []policies.Policy
	polling  *gps.Polling
}

var errHelpShown = errors.New("help was shown")

const maxWorkers, maxNodes = 1024, 32

func parseOptions(args []string, stdout io.Writer) (options, error) {
	var o options
	helped := false
	parser, err := kong.New(&o, kong.Name("traffic"), kong.Writers(stdout, stdout), kong.Exit(func(int) { helped = true }),
		kong.Description("Map road speeds from GPS fixes, raise incident alerts and archive trajectories. With no input, run a generated freeway."),
		kong.Vars{"policies": strings.Join(policies.Names(), ", "), "day": generatedRun.String()})
	if err != nil {
		return o, err
	}
	_, err = parser.Parse(args)
	if helped {
		return o, errHelpShown
	} else if err != nil {
		return o, err
	}
	for _, name := range o.Policy {
		policy, err := policies.ByName(name)
		if err != nil {
			return o, err
		}
		o.policies = append(o.policies, policy)
	}
	if err := cmp.Or(o.checkColumns(), o.findPolling()); err != nil {
		return o, err
	}
	if o.Admin == "off" {
		o.Admin = ""
	}
	if o.Checkpoints = cmp.Or(o.Checkpoints, o.DataDir); o.Etcd != nil && !strings.Contains(o.Checkpoints, "://") {
		o.DataDir = o.Checkpoints
	}
	if len(o.policies) == 0 {
		o.policies = []policies.Policy{policies.Lookahead()}
		if o.generated() && o.Admin == "" && o.DataDir == "" && !o.onMachines() {
			o.policies = append(o.policies, policies.FIFO())
		}
	}
	return o, o.check()
}

func (o options) generated() bool { return o.Input == nil && !o.Live }

func (o options) onMachines() bool {
	return o.Node != "" || o.Listen != "" || len(o.Join) > 0 || o.Etcd != nil
}

func (o options) check() error {
	switch {
	case o.Input != nil && *o.Input == "":
		return errors.New("--input is empty; give a file, a folder or -")
	case o.Speedup != nil && (!(*o.Speedup >= 0) || math.IsInf(*o.Speedup, 0)):
		return errors.New("--speedup must be a positive number, or 0 for as fast as possible")
	case !(o.Objective >= 0 && o.Objective <= 1):
		return errors.New("--objective must be a fraction above 0 and at most 1, such as 0.99")
	case o.Workers < 1 || o.Workers > maxWorkers:
		return errors.New("--workers must be from 1 to 1024")
	case o.Nodes < 1 || o.Nodes > maxNodes:
		return errors.New("--nodes must be from 1 to 32")
	case o.Nodes > 1 && (o.onMachines() || o.MinNodes != 0 || o.Advertise != "" || o.Certs != ""):
		return errors.New("--nodes starts its own processes on this machine; on several machines, use --listen and --min-nodes")
	case !o.onMachines() && (o.MinNodes != 0 || o.Advertise != "" || o.Certs != ""):
		return errors.New("--min-nodes, --advertise and --certs are for several machines; add --listen")
	case o.onMachines() && len(o.policies) > 1:
		return errors.New("each node of a cluster takes one --policy")
	case len(o.Join) > 0 && (!o.generated() || o.Speedup != nil || o.Seed != nil || o.JSON || o.Map != "" || o.GeoJSON != "" || o.MinNodes != 0):
		return errors.New("a node with --join only runs stages; give the input, the output and --min-nodes to the node that it joins")
	case o.FailAfter != 0 && (o.FailAfter < 100*time.Millisecond || o.FailAfter > 24*time.Hour):
		return errors.New("--fail-after must be from 100ms to 24h")
	case o.Live && o.Input != nil && *o.Input != "-" && o.polling == nil:
		return errors.New("--live reads standard input; pipe the file in, or replay it with --speedup 1")
	case o.Live && o.Speedup != nil:
		return errors.New("--live takes fixes as they come, so --speedup does not apply")
	case o.Live && len(o.policies) > 1:
		return errors.New("--live runs once, so it takes one --policy")
	case o.DataDir != "" && o.Live:
		return errors.New("--data-dir needs input that can be read again, which --live is not")
	case o.Etcd == nil && o.Checkpoints != o.DataDir:
		return errors.New("--checkpoints needs --etcd; on one node, use --data-dir")
	case o.Etcd != nil && (o.DataDir == "" || len(o.Join) > 0):
		return errors.New("--etcd takes no --join, and needs a directory that all nodes share: --checkpoints or, if that is a bucket, --data-dir")
	case o.DataDir != "" && o.Etcd == nil && (len(o.policies) > 1 || o.Nodes > 1 || o.onMachines()):
		return errors.New("--data-dir keeps one run on one node, so it takes one --policy, and no --nodes or --listen; for several nodes, add --etcd")
	case o.generated() && (o.SpeedUnit != 0 || o.DateOrder != 0 || o.Column != nil):
		return errors.New("--column, --speed-unit and --date-order need --input or --live")
	case !o.generated() && o.Seed != nil:
		return errors.New("--seed is for the generated day, not for --input or --live")
	}
	return nil
}
