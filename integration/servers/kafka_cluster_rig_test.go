package servers_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/actord/actord/runtime/connect/kafka"
)

// kafkaCluster is three brokers of a test's own, each of which is a controller too. Their plain
// listeners allow everything. Their secure ones take TLS and SCRAM, and allow only what ACLs do.
type kafkaCluster struct {
	t             *testing.T // the test, or the part of it, that is using the cluster
	owner         *testing.T
	dir           string
	plain, secure []string
	tls           *tls.Config
	processes     []*exec.Cmd
	tools         *kgo.Client
	admin         *kadm.Client
}

const kafkaClusterSettings = `process.roles=broker,controller
node.id=%[1]d
controller.quorum.voters=%[2]s
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://%[3]s,SASL_SSL://%[4]s,CONTROLLER://%[5]s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
log.dirs=%[6]s/%[1]d
ssl.keystore.type=PEM
ssl.keystore.location=%[6]s/server.pem
sasl.enabled.mechanisms=SCRAM-SHA-256
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
auto.create.topics.enable=false
min.insync.replicas=2
offsets.topic.num.partitions=3
transaction.state.log.num.partitions=3
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
log.cleaner.dedupe.buffer.size=2097152
log.index.size.max.bytes=65536
`

func newKafkaCluster(t *testing.T) *kafkaCluster {
	needServers(t)
	addresses := kafkaAddresses(9)
	controllers := addresses[6:]
	c := &kafkaCluster{t: t, owner: t, processes: make([]*exec.Cmd, 3), dir: t.TempDir(), plain: addresses[:3], secure: addresses[3:6]}
	c.tls = writeKafkaCertificate(t, filepath.Join(c.dir, "server.pem"))
	t.Cleanup(func() {
		for id := range int32(3) {
			c.kill(id)
			if log := c.log(id); t.Failed() {
				t.Logf("the log of broker %d ends:\n%s", id, log[max(len(log)-3000, 0):])
			}
		}
	})
	voters := fmt.Sprintf("0@%s,1@%s,2@%s", controllers[0], controllers[1], controllers[2])
	var formats []*exec.Cmd
	for id := range int32(3) {
		settings := fmt.Sprintf(kafkaClusterSettings, id, voters, c.plain[id], c.secure[id], controllers[id], c.dir)
		check(t, os.WriteFile(c.path(id, "properties"), []byte(settings), 0o600))
		formats = append(formats, c.java(id, "kafka.tools.StorageTool", "format", "-t", "actordactordactordacto", "-c", c.path(id, "properties")))
	}
	for id, format := range formats {
		check(t, format.Wait())
		c.start(int32(id))
	}
	c.tools = newKafkaTools(c.plain...)
	c.admin = kadm.NewClient(c.tools)
	t.Cleanup(c.tools.Close)
	c.awaitWhole()
	return c
}

// run runs a part of the test.
func (c *kafkaCluster) run(name string, part func(*testing.T, *kafkaCluster)) {
	c.t.Run(name, func(t *testing.T) {
		own := *c
		own.t = t
		part(t, &own)
	})
}

// kafkaAddresses returns free ports below those that the system gives out, one of which could take the place of a broker that is down.
func kafkaAddresses(n int) (addresses []string) {
	for port := 24_000 + os.Getpid()%700*10; len(addresses) < n; port++ {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			addresses = append(addresses, listener.Addr().String())
			_ = listener.Close()
		}
	}
	return addresses
}

// writeKafkaCertificate writes a key and its certificate for the brokers, and returns the settings of a client that trusts it.
func writeKafkaCertificate(t *testing.T, path string) *tls.Config {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "broker"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	text := slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	check(t, os.WriteFile(path, text, 0o600))
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(certificate)))
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}

func (c *kafkaCluster) path(id int32, kind string) string {
	return filepath.Join(c.dir, fmt.Sprint(id, ".", kind))
}

func (c *kafkaCluster) log(id int32) string {
	text, _ := os.ReadFile(c.path(id, "log")) // it has none before its first start
	return string(text)
}

// java starts a program of Kafka's, which writes to a broker's log.
func (c *kafkaCluster) java(id int32, args ...string) *exec.Cmd {
	options := []string{"-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", filepath.Join(serversDir, "kafka.libs", "*")}
	command := exec.CommandContext(c.owner.Context(), "java", append(options, args...)...)
	log := must(os.OpenFile(c.path(id, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
	command.Stdout, command.Stderr = log, log
	check(c.t, command.Start())
	check(c.t, log.Close())
	return command
}

func (c *kafkaCluster) start(id int32) {
	c.processes[id] = c.java(id, "kafka.Kafka", c.path(id, "properties"))
}

func (c *kafkaCluster) kill(id int32) {
	if process := c.processes[id]; process != nil {
		_ = process.Process.Kill()
		_ = process.Wait() // which says that it was killed
		c.processes[id] = nil
	}
}

// awaitWhole waits until each broker says that all three are up, and that every partition has all its replicas.
func (c *kafkaCluster) awaitWhole() {
	for id := range 3 {
		eventually(c.t, "the cluster is whole", func() bool {
			time.Sleep(100 * time.Millisecond) // the brokers need the processors
			metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(c.t.Context(), c.tools.SeedBrokers()[id])
			return err == nil && len(metadata.Brokers) == 3 && !slices.ContainsFunc(metadata.Topics, func(topic kmsg.MetadataResponseTopic) bool {
				return slices.ContainsFunc(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader < 0 || len(p.ISR) < len(p.Replicas) })
			})
		})
	}
}

// topic makes one with a partition for each list of brokers.
func (c *kafkaCluster) topic(replicas ...[]int32) string {
	topic := kmsg.CreateTopicsRequestTopic{Topic: unique(), NumPartitions: -1, ReplicationFactor: -1}
	for partition, brokers := range replicas {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition), Replicas: brokers})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{topic}
	check(c.t, kerr.ErrorForCode(must(request.RequestWith(c.t.Context(), c.tools)).Topics[0].ErrorCode))
	endsAt(c.t, c.tools, topic.Topic)
	return topic.Topic
}

// replicatedTopic has a partition that each broker leads.
func (c *kafkaCluster) replicatedTopic() string {
	return c.topic([]int32{0, 1, 2}, []int32{1, 2, 0}, []int32{2, 0, 1})
}

func (c *kafkaCluster) config(topics ...string) kafka.Config {
	return kafka.Config{Brokers: c.plain, Topics: topics}
}

func (c *kafkaCluster) produce(topic string, partition int32, texts ...string) {
	produceAt(c.t, c.tools, topic, partition, texts...)
}

func (c *kafkaCluster) coordinator(transactionalID string) (id int32) {
	eventually(c.t, "there is a coordinator", func() bool {
		found := c.admin.FindTxnCoordinators(c.t.Context(), transactionalID)[transactionalID]
		id = found.NodeID
		return found.Err == nil
	})
	return id
}
