//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// roleVariable holds a child's role, as JSON.
const roleVariable = "ACTORD_SOAK_ROLE"

// patience is how long anything may take before it counts as stuck.
const patience = time.Minute

// A role says what node a child is to be.
type role struct {
	Name                            string
	Cluster, Burst, SMBS, Monitored bool
	Join                            []string
	Slot, Period, FailAfter         time.Duration // 0 for the defaults
	DataDir, Profiles               string
}

// An order is sent to a child, which answers with a status when it has obeyed.
type order string

const (
	orderLoad   order = "load"   // start the mixed load
	orderHost   order = "host"   // register the idle flows
	orderIdle   order = "idle"   // deploy the idle flows, and give each some work
	orderClock  order = "clock"  // nothing, so that asking for the CPU time costs none
	orderHold   order = "hold"   // check the accounts, and then pause the load
	orderWeigh  order = "weigh"  // measure the heap and goroutines
	orderResume order = "resume" // go on with the load
	orderDrain  order = "drain"  // end the mixed load
	orderFinish order = "finish" // shut down, and look for goroutines left behind
)

type status struct {
	Addr       string
	CPU        time.Duration
	Heap       int64
	Goroutines int64
	Totals     totals
	Breaches   []string
}

// A child is a node in a process of its own.
type child struct {
	role
	cmd     *exec.Cmd
	orders  io.WriteCloser
	answers *json.Decoder
	started time.Time
	latest  status
}

func startChild(r role) (*child, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	c := &child{role: r, cmd: exec.Command(program), started: time.Now()}
	c.cmd.Env, c.cmd.Stderr = append(os.Environ(), roleVariable+"="+string(encoded)), os.Stderr
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for the conductor alone
	if c.orders, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.answers = json.NewDecoder(answers)
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	if err := c.ask(orderClock); err != nil {
		c.kill()
		return nil, err
	}
	return c, nil
}

// ask gives an order, and returns the breaches that the child has found.
func (c *child) ask(o order) error {
	// SIGQUIT makes a stuck child print its goroutines, and exit.
	stuck := time.AfterFunc(2*patience, func() { _ = c.cmd.Process.Signal(syscall.SIGQUIT) })
	defer stuck.Stop()
	var s status
	_, err := fmt.Fprintln(c.orders, o)
	if err == nil {
		err = c.answers.Decode(&s)
	}
	if err != nil {
		return fmt.Errorf("node %s did not answer the order to %s: %w", c.Name, o, err)
	}
	c.latest = s
	for _, breach := range s.Breaches {
		err = errors.Join(err, fmt.Errorf("node %s: %s", c.Name, breach))
	}
	return err
}

// kill sends SIGKILL, and waits. Either fails only if the process has gone already.
func (c *child) kill() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

// askAll gives an order to all the children at once.
func askAll(children []*child, o order) (err error) {
	results := make(chan error)
	for _, c := range children {
		go func() { results <- c.ask(o) }()
	}
	for range children {
		err = errors.Join(err, <-results)
	}
	return err
}

func killAll(children []*child) {
	for _, c := range children {
		c.kill()
	}
}
