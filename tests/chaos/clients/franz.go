// Writes as librdkafka.py does, with franz-go: BOOTSTRAP NAME produce|transact TOPIC PARTITIONS.
// It prints its history, and ends with its input.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	maxUnacknowledged = 400
	callTimeout       = 15 * time.Second
	clockMonotonic    = 1
)

type fields map[string]any

var (
	bootstrap, name, topic string
	partitions, sent       int
	isOver                 atomic.Bool
	recording              sync.Mutex
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func record(kind string, event fields) {
	recording.Lock()
	defer recording.Unlock()
	// Go's own monotonic time cannot be compared with another process's.
	var now syscall.Timespec
	syscall.Syscall(syscall.SYS_CLOCK_GETTIME, clockMonotonic, uintptr(unsafe.Pointer(&now)), 0)
	event["time"], event["who"], event["kind"] = float64(now.Nano())/1e9, name, kind
	fmt.Printf("%s\n", must(json.Marshal(event)))
}

func newClient(options ...kgo.Opt) *kgo.Client {
	return must(kgo.NewClient(append(options,
		kgo.SeedBrokers(strings.Split(bootstrap, ",")...),
		kgo.ClientID(name),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, func() string { return time.Now().Format(time.StampMilli) })),
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		// The defaults would wait out most faults, where these make the client move on and repeat requests.
		kgo.DialTimeout(2*time.Second),
		kgo.ProduceRequestTimeout(2*time.Second),
		kgo.RequestTimeoutOverhead(time.Second),
		kgo.MetadataMinAge(250*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }),
	)...))
}

func send(client *kgo.Client, index int, transaction string, onError func(error)) {
	id := fmt.Sprintf("%s/%d", name, sent)
	sent++
	value := []byte(id + " " + strings.Repeat("x", rand.IntN(400)))
	partition, label := fmt.Sprintf("%s-%d", topic, index), fmt.Sprintf("%s#%08x", id, crc32.ChecksumIEEE(value))
	record("send", fields{"partition": partition, "record": label, "transaction": transaction})
	client.Produce(context.Background(), &kgo.Record{Partition: int32(index), Value: value}, func(stored *kgo.Record, err error) {
		if err != nil {
			onError(err)
			return
		}
		record("ack", fields{"partition": partition, "record": label, "offset": stored.Offset})
	})
}

func produce() {
	client := newClient()
	for ; !isOver.Load(); time.Sleep(100 * time.Millisecond) {
		for index := 0; index < partitions && client.BufferedProduceRecords() < maxUnacknowledged; index++ {
			send(client, index, "", func(err error) { log.Fatal(err) })
		}
	}
	must(0, client.Flush(context.Background()))
}

func runTransaction(client *kgo.Client, transaction string, commits bool) error {
	timed, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	ctx, fail := context.WithCancelCause(timed)
	defer fail(nil)
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	for position, index := range append(rand.Perm(partitions), rand.IntN(partitions)) {
		send(client, index, transaction, fail)
		if position == partitions || rand.Float64() < 0.3 {
			if client.Flush(ctx) != nil || ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
	}
	// Readers get the chance to see too much.
	time.Sleep(50 * time.Millisecond)
	outcome := "aborted"
	if commits {
		outcome = "committed"
		record("commit_asked", fields{"transaction": transaction})
	}
	if err := client.EndTransaction(ctx, kgo.TransactionEndTry(commits)); err != nil {
		return err
	}
	record(outcome, fields{"transaction": transaction})
	return nil
}

func transact() {
	connect := func() *kgo.Client {
		return newClient(kgo.TransactionalID(name), kgo.TransactionTimeout(8*time.Second))
	}
	client := connect()
	for number := 0; ; number++ {
		time.Sleep(150 * time.Millisecond)
		// The last one commits, so that none is left open and readers have an end to reach.
		isLast := isOver.Load()
		if err := runTransaction(client, fmt.Sprintf("%s/t%d", name, number), isLast || number%4 != 1); err != nil {
			log.Print(err)
			client.Close()
			client = connect()
		} else if isLast {
			return
		}
	}
}

func main() {
	bootstrap, name, topic, partitions = os.Args[1], os.Args[2], os.Args[4], must(strconv.Atoi(os.Args[5]))
	go func() {
		io.Copy(io.Discard, os.Stdin)
		isOver.Store(true)
	}()
	map[string]func(){"produce": produce, "transact": transact}[os.Args[3]]()
}
