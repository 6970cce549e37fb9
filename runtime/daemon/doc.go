// Package daemon turns flows into a command.
//
// [Run] gives a program the serve and status commands of actord: flags, a YAML
// config and environment variables; a dashboard, health checks and metrics;
// OpenTelemetry exporters; draining on SIGTERM; and restarts of failed jobs.
//
//	func main() {
//		os.Exit(daemon.Run(context.Background(), os.Args[1:], func(ctx context.Context, node *runtime.Node) error {
//			return daemon.Deploy(ctx, node, alerts(), archive())
//		}))
//	}
package daemon
