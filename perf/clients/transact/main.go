// Commits small transactions one after another from each of several producers, and prints their rate and how many
// milliseconds they took. It fails unless a consumer then reads exactly their records as committed.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	records    = 10
	partitions = 2
	valueBytes = 100
)

var (
	bootstrap = flag.String("bootstrap", "127.0.0.1:9092", "a broker")
	topic     = flag.String("topic", "", "an empty topic with two partitions")
	producers = flag.Int("producers", 1, "how many run at once")
	seconds   = flag.Int("seconds", 10, "for how long")

	ctx = context.Background()
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(*bootstrap))...)
	check(err)
	return client
}

func transact(client *kgo.Client) {
	check(client.BeginTransaction())
	written := kgo.AbortingFirstErrPromise(client)
	for at := range int32(records) {
		client.Produce(ctx, &kgo.Record{Partition: at % partitions, Value: make([]byte, valueBytes)}, written.Promise())
	}
	check(client.Flush(ctx))
	check(written.Err())
	check(client.EndTransaction(ctx, kgo.TryCommit))
}

func readBack(transactions int) {
	client := connect(kgo.ConsumeTopics(*topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer client.Close()
	patience, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	count := 0
	for count < transactions*records && patience.Err() == nil {
		count += client.PollFetches(patience).NumRecords()
	}
	if count != transactions*records {
		log.Fatalf("%d transactions were committed, and %d records read", transactions, count)
	}
}

func main() {
	flag.Parse()
	clients := make([]*kgo.Client, *producers)
	for at := range clients {
		clients[at] = connect(
			kgo.TransactionalID(fmt.Sprint(*topic, "-", at)), kgo.DefaultProduceTopic(*topic), kgo.ManualFlushing(),
			kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		)
		defer clients[at].Close()
		// The first one also connects and gets an id.
		transact(clients[at])
	}

	var running sync.WaitGroup
	began, times := time.Now(), make([][]float64, *producers)
	for at, client := range clients {
		running.Go(func() {
			for start := time.Now(); start.Sub(began).Seconds() < float64(*seconds); start = time.Now() {
				transact(client)
				times[at] = append(times[at], time.Since(start).Seconds()*1000)
			}
		})
	}
	running.Wait()
	elapsed, all := time.Since(began).Seconds(), slices.Concat(times...)
	slices.Sort(all)
	readBack(len(all) + *producers)
	fmt.Printf("{\"rate\": %f, \"p50\": %f, \"p99\": %f}\n", float64(len(all))/elapsed, all[len(all)/2], all[len(all)*99/100])
}
