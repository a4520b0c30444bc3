// Drives franz-go.
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	. "drivers/contract"
)

var ctx = context.Background()

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

var acksLevels = map[int16]kgo.Acks{0: kgo.NoAck(), 1: kgo.LeaderAck(), -1: kgo.AllISRAcks()}

type driver struct{}

func main() { Run(driver{}) }

func withUsual(options ...kgo.Opt) []kgo.Opt {
	logger := kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)
	return append(options, kgo.SeedBrokers(Bootstrap()...), kgo.WithLogger(logger))
}

func connect(options ...kgo.Opt) *kgo.Client { return Must(kgo.NewClient(withUsual(options...)...)) }

func admin() *kadm.Client { return kadm.NewClient(connect()) }

func (driver) Create(topic string, partitions int32) {
	Must(admin().CreateTopic(ctx, partitions, 1, nil, topic))
}

func (driver) Delete(topic string) { Must(admin().DeleteTopic(ctx, topic)) }

func (driver) Topics() {
	for name, topic := range Must(admin().ListTopics(ctx)) {
		Emit([]any{name, len(topic.Partitions)})
	}
}

func (driver) Produce(topic, codec string, acks int16) {
	options := []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(codecs[codec]),
		kgo.RequiredAcks(acksLevels[acks]),
	}
	if acks != -1 {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	client := connect(options...)
	defer client.Close()
	for in := range Input {
		record := kgo.KeySliceRecord(Bytes(in.Key), Bytes(in.Value))
		record.Topic, record.Partition, record.Timestamp = topic, in.Partition, time.UnixMilli(in.Timestamp)
		for _, header := range in.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: *header[0], Value: Bytes(header[1])})
		}
		client.Produce(ctx, record, func(sent *kgo.Record, err error) {
			Check(err)
			Emit([]any{sent.Partition, sent.Offset})
		})
	}
	Check(client.Flush(ctx))
}

func (driver) Consume(topic string, count int64, offsets []int64) {
	consume(topic, count, offsets, kgo.ReadUncommitted())
}

func (driver) Committed(topic string, count int64, offsets []int64) {
	consume(topic, count, offsets, kgo.ReadCommitted())
}

func consume(topic string, count int64, offsets []int64, level kgo.IsolationLevel) {
	starts := map[int32]kgo.Offset{}
	for partition, offset := range offsets {
		starts[int32(partition)] = kgo.NewOffset().At(offset)
	}
	client := connect(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts}), kgo.FetchIsolationLevel(level))
	defer client.Close()
	for count > 0 {
		fetches := client.PollFetches(ctx)
		Check(fetches.Err())
		for _, got := range fetches.Records() {
			headers := [][2]*string{}
			for _, header := range got.Headers {
				headers = append(headers, [2]*string{&header.Key, Text(header.Value)})
			}
			Emit(Record{
				Partition: got.Partition, Offset: got.Offset, Timestamp: got.Timestamp.UnixMilli(),
				Key: Text(got.Key), Value: Text(got.Value), Headers: headers,
			})
			count--
		}
	}
}

// franz-go tells of a session that it gave up because it dialled a dead broker, and then joins again by itself.
func checkInGroup(_ string, _ int32, err error) {
	var lost *kgo.ErrGroupSession
	var network *net.OpError
	if !errors.As(err, &lost) || !errors.As(err, &network) || network.Op != "dial" {
		Check(err)
	}
}

func (driver) Member(wanted context.Context, group, topic string, cooperative bool) {
	balancer := kgo.RangeBalancer()
	if cooperative {
		balancer = kgo.CooperativeStickyBalancer()
	}
	client := connect(
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.Balancers(balancer),
		kgo.GreedyAutoCommit(), kgo.AutoCommitInterval(100*time.Millisecond),
		kgo.HeartbeatInterval(500*time.Millisecond), kgo.SessionTimeout(10*time.Second),
	)
	defer client.Close()
	for {
		fetches := client.PollFetches(wanted)
		if wanted.Err() != nil {
			return
		}
		fetches.EachError(checkInGroup)
		fetches.EachRecord(func(got *kgo.Record) { Emit([]any{got.Partition, got.Offset}) })
	}
}

func (driver) Teller(wanted context.Context, id, orders, ledger string) {
	session := Must(kgo.NewGroupTransactSession(withUsual(
		kgo.TransactionalID(id), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic(ledger),
		kgo.ConsumerGroup(orders), kgo.InstanceID(id), kgo.ConsumeTopics(orders),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.HeartbeatInterval(500*time.Millisecond),
	)...))
	defer session.Close()
	// Otherwise its first fetch of offsets would wait for its predecessor's transaction to time out.
	_, _, err := session.Client().ProducerID(ctx)
	Check(err)
	for count := 1; ; count++ {
		fetches := session.PollRecords(wanted, 1)
		if wanted.Err() != nil {
			return
		}
		fetches.EachError(checkInGroup)
		for _, got := range fetches.Records() {
			var payer, payee, amount int32
			Must(fmt.Sscan(string(got.Value), &payer, &payee, &amount))
			book := func(account, change int32) {
				entry := &kgo.Record{Partition: account, Key: got.Value, Value: fmt.Append(nil, change)}
				Check(session.ProduceSync(ctx, entry).FirstErr())
			}
			Check(session.Begin())
			book(payer, -amount)
			time.Sleep(20 * time.Millisecond)
			book(payee, amount)
			// After an abort, the session reads the order again.
			if Must(session.End(ctx, count%5 != 0)) {
				Emit(string(got.Value))
			}
		}
	}
}

func (driver) Offsets(topic string, partition int32, times []int64) {
	client := admin()
	offsetIn := func(listed kadm.ListedOffsets, err error) int64 {
		Check(Must(listed, err).Error())
		return listed[topic][partition].Offset
	}
	end := offsetIn(client.ListEndOffsets(ctx, topic))
	for _, at := range times {
		if at == -2 {
			Emit(offsetIn(client.ListStartOffsets(ctx, topic)))
		} else if at == -1 {
			Emit(end)
		} else if found := offsetIn(client.ListOffsetsAfterMilli(ctx, at, topic)); found != end {
			Emit(found)
		} else {
			// kadm turns "no match" into the end offset.
			Emit(-1)
		}
	}
}
