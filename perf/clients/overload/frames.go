package main

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Where a batch's checksum is. It covers all that follows.
	crcAt         = 17
	lengthCovers  = 12
	mostElements  = 200_000
	offsetsSpread = 20_000
)

var (
	zeros          = make([]byte, 1_000_000)
	lastProducerID atomic.Int64
	castagnoli     = crc32.MakeTable(crc32.Castagnoli)
)

func encode(request kmsg.Request, version int16) []byte {
	request.SetVersion(version)
	return kmsg.NewRequestFormatter().AppendRequest(nil, request, 1)
}

func apiVersions() []byte {
	return encode(kmsg.NewPtrApiVersionsRequest(), 0)
}

func allMetadata() []byte {
	return encode(kmsg.NewPtrMetadataRequest(), 9)
}

// Small on the wire, and large when it is decoded.
var wideMetadata = sync.OnceValue(func() []byte {
	request := kmsg.NewPtrMetadataRequest()
	for range mostElements {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: new(string)})
	}
	return encode(request, 9)
})

func halfFrame(size int) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(size)), zeros[:size/2]...)
}

func fetch(topic string, partitions int, offset int64) *kmsg.FetchRequest {
	request, wanted := kmsg.NewPtrFetchRequest(), kmsg.FetchRequestTopic{Topic: topic}
	for index := range int32(partitions) {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = index, offset, math.MaxInt32
		wanted.Partitions = append(wanted.Partitions, partition)
	}
	request.Topics, request.MinBytes = []kmsg.FetchRequestTopic{wanted}, 1
	return request
}

// For a topic that stays empty.
func longPoll() []byte {
	request := fetch("quiet", 4, 0)
	request.MaxWaitMillis = 5000
	return encode(request, 11)
}

// Each connection asks for other records.
func hugeFetch(index int) []byte {
	return encode(fetch(*backlog, *partitions, int64(index*997%offsetsSpread)), 11)
}

func batch(producerID int64, value []byte) []byte {
	record := kmsg.Record{Value: value}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	now := time.Now().UnixMilli()
	header := kmsg.RecordBatch{
		Magic: 2, FirstTimestamp: now, MaxTimestamp: now, ProducerID: producerID, NumRecords: 1, Records: record.AppendTo(nil),
	}
	bytes := header.AppendTo(nil)
	binary.BigEndian.PutUint32(bytes[lengthCovers-4:], uint32(len(bytes)-lengthCovers))
	binary.BigEndian.PutUint32(bytes[crcAt:], crc32.Checksum(bytes[crcAt+4:], castagnoli))
	return bytes
}

func produce(partitions []kmsg.ProduceRequestTopicPartition) []byte {
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.TimeoutMillis = -1, 30_000
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: *topic, Partitions: partitions}}
	return encode(request, 9)
}

func largeBatch(index int) []byte {
	return produce([]kmsg.ProduceRequestTopicPartition{{Partition: int32(index % *partitions), Records: batch(-1, zeros)}})
}

// A batch for each partition, each from a producer that never writes again.
func newProducers() []byte {
	batches := make([]kmsg.ProduceRequestTopicPartition, *partitions)
	for index := range batches {
		batches[index] = kmsg.ProduceRequestTopicPartition{Partition: int32(index), Records: batch(lastProducerID.Add(1), nil)}
	}
	return produce(batches)
}
