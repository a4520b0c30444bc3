// Misbehaves towards a broker in the ways that it is told to, prints a line once all its connections are open, and goes on
// until it is ended.
package main

import (
	"bufio"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

var (
	bootstrap  = flag.String("bootstrap", "127.0.0.1:9092", "the only broker")
	topic      = flag.String("topic", "", "a topic to write to")
	backlog    = flag.String("backlog", "", "a topic with records to read")
	partitions = flag.Int("partitions", 16, "of both topics")

	replies atomic.Int64
)

// What each connection of a kind does.
var habits = map[string]func(net.Conn, int){
	"idle":          func(conn net.Conn, _ int) { ask(conn, apiVersions()) },
	"poll":          func(conn net.Conn, _ int) { pipeline(conn, always(longPoll())) },
	"flood":         func(conn net.Conn, index int) { pipeline(conn, always(largeBatch(index))) },
	"producer-ids":  func(conn net.Conn, _ int) { pipeline(conn, newProducers) },
	"huge-fetch":    func(conn net.Conn, index int) { pipeline(conn, always(hugeFetch(index))) },
	"wide":          func(conn net.Conn, _ int) { pipeline(conn, always(wideMetadata())) },
	"half-small":    func(conn net.Conn, _ int) { ask(conn, apiVersions()); conn.Write(halfFrame(30_000)) },
	"half-large":    func(conn net.Conn, _ int) { ask(conn, apiVersions()); conn.Write(halfFrame(1_000_000)) },
	"deaf-fetch":    func(conn net.Conn, index int) { neverRead(conn, hugeFetch(index)) },
	"deaf-metadata": func(conn net.Conn, _ int) { neverRead(conn, allMetadata()) },
}

func always(frame []byte) func() []byte {
	return func() []byte { return frame }
}

func skipReply(reader io.Reader) error {
	var size uint32
	if err := binary.Read(reader, binary.BigEndian, &size); err != nil {
		return err
	}
	_, err := io.CopyN(io.Discard, reader, int64(size))
	return err
}

func ask(conn net.Conn, frame []byte) {
	conn.Write(frame)
	if err := skipReply(conn); err != nil {
		log.Fatal(err)
	}
}

// Keeps a few requests in flight for as long as the broker lets it.
func pipeline(conn net.Conn, next func() []byte) {
	inFlight := make(chan struct{}, 4)
	go func() {
		for {
			inFlight <- struct{}{}
			if _, err := conn.Write(next()); err != nil {
				return
			}
		}
	}()
	for reader := bufio.NewReader(conn); skipReply(reader) == nil; <-inFlight {
		replies.Add(1)
	}
}

func neverRead(conn net.Conn, frame []byte) {
	ask(conn, apiVersions())
	for range 20 {
		conn.Write(frame)
	}
}

// With Ethernet's segments, since loopback's would let the kernel hold megabytes of each reply in the broker's place.
func dial() net.Conn {
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1460) })
	}}
	conn, err := dialer.Dial("tcp", *bootstrap)
	if err != nil {
		log.Fatal(err)
	}
	return conn
}

func main() {
	flag.Parse()
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGTERM)
	var open []net.Conn
	for _, argument := range flag.Args() {
		name, number, _ := strings.Cut(argument, "=")
		count, err := strconv.Atoi(number)
		if err != nil || habits[name] == nil {
			log.Fatalf("%q is not HABIT=CONNECTIONS", argument)
		}
		for index := range count {
			open = append(open, dial())
			go habits[name](open[len(open)-1], index)
		}
	}
	fmt.Println("open")
	<-ended
	fmt.Println(replies.Load())
	for _, conn := range open {
		conn.Close()
	}
}
