// Drives franz-go.
package main

import (
	"context"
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

func connect(options ...kgo.Opt) *kgo.Client {
	logger := kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)
	return Must(kgo.NewClient(append(options, kgo.SeedBrokers(Bootstrap()...), kgo.WithLogger(logger))...))
}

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
	starts := map[int32]kgo.Offset{}
	for partition, offset := range offsets {
		starts[int32(partition)] = kgo.NewOffset().At(offset)
	}
	client := connect(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts}))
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
		Check(fetches.Err())
		fetches.EachRecord(func(got *kgo.Record) { Emit([]any{got.Partition, got.Offset}) })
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
