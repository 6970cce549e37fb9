package cluster

// Publish replaces what this node says to all others on a topic.
func (n *Node) Publish(topic string, data []byte) {
	n.later(func() {
		n.self.posts[topic] = data
		for _, p := range n.others() {
			p.unposted[topic] = true
			p.post()
		}
	})
}

// post sends the latest of each topic that the peer has not had. While its link
// is congested they wait, for a later tick.
func (p *peer) post() {
	if len(p.unposted) == 0 || p.congested() {
		return
	}
	for topic := range p.unposted {
		p.send(control{Post: &post{topic, p.node.self.posts[topic]}})
	}
	clear(p.unposted)
}

// Read returns what each other live node last published on a topic, by name.
func (n *Node) Read(topic string) map[string][]byte {
	n.state.Lock()
	defer n.state.Unlock()
	all := map[string][]byte{}
	for _, p := range n.others() {
		if data, ok := p.posts[topic]; ok {
			all[p.Name] = data
		}
	}
	return all
}
