//go:build unix

package breath

import (
	"os"
	"syscall"
)

// pipe parks a goroutine until the network poller next runs.
type pipe struct {
	reader, writer *os.File
	conn           syscall.RawConn
	tryRead        func(fd uintptr) bool // made once, to spare an allocation a breath
	written        bool
	buffer         [1]byte
}

func openPipe() *pipe {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil
	}
	p := &pipe{reader: reader, writer: writer}
	if p.conn, err = reader.SyscallConn(); err != nil {
		p.close()
		return nil
	}
	p.tryRead = p.writeThenRead
	return p
}

func (p *pipe) park() {
	p.written = false
	_ = p.conn.Read(p.tryRead) // at worst the breath is a plain Gosched
}

// writeThenRead first makes the pipe readable and claims that it is not, so
// that Go parks the goroutine until a poll finds out.
func (p *pipe) writeThenRead(fd uintptr) (done bool) {
	if !p.written {
		p.written = true
		_, err := p.writer.Write(p.buffer[:])
		return err != nil
	}
	_, _ = syscall.Read(int(fd), p.buffer[:])
	return true
}

func (p *pipe) close() {
	_ = p.reader.Close()
	_ = p.writer.Close()
}
