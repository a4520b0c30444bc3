// Drives sarama.
package main

import (
	"context"
	"log"
	"time"

	"github.com/IBM/sarama"

	. "drivers/contract"
)

type driver struct{ config *sarama.Config }

func main() {
	sarama.Logger = log.Default()
	Run(driver{sarama.NewConfig()})
}

func (d driver) connect() sarama.Client {
	return Must(sarama.NewClient(Bootstrap(), d.config))
}

func (d driver) admin() sarama.ClusterAdmin {
	return Must(sarama.NewClusterAdminFromClient(d.connect()))
}

func (d driver) Create(topic string, partitions int32) {
	Check(d.admin().CreateTopic(topic, &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: 1}, false))
}

func (d driver) Delete(topic string) { Check(d.admin().DeleteTopic(topic)) }

func (d driver) Topics() {
	// This describes their settings too.
	for name, topic := range Must(d.admin().ListTopics()) {
		Emit([]any{name, topic.NumPartitions})
	}
}

func (d driver) Produce(topic, codec string, acks int16) {
	settings := &d.config.Producer
	Check(settings.Compression.UnmarshalText([]byte(codec)))
	settings.RequiredAcks = sarama.RequiredAcks(acks)
	settings.Idempotent = acks == -1
	settings.Partitioner = sarama.NewManualPartitioner
	settings.Return.Successes = true
	// sarama needs this for idempotence, and to keep the order otherwise.
	d.config.Net.MaxOpenRequests = 1
	producer := Must(sarama.NewAsyncProducerFromClient(d.connect()))
	go func() {
		for in := range Input {
			message := &sarama.ProducerMessage{
				Topic: topic, Partition: in.Partition, Timestamp: time.UnixMilli(in.Timestamp),
				Key: sarama.ByteEncoder(Bytes(in.Key)), Value: sarama.ByteEncoder(Bytes(in.Value)),
			}
			for _, header := range in.Headers {
				message.Headers = append(message.Headers, sarama.RecordHeader{Key: Bytes(header[0]), Value: Bytes(header[1])})
			}
			producer.Input() <- message
		}
		producer.AsyncClose()
	}()
	go func() {
		for failure := range producer.Errors() {
			Check(failure)
		}
	}()
	for sent := range producer.Successes() {
		Emit([]any{sent.Partition, sent.Offset})
	}
}

func (d driver) Consume(topic string, count int64, offsets []int64) {
	d.config.Consumer.Return.Errors = true
	consumer := Must(sarama.NewConsumerFromClient(d.connect()))
	messages := make(chan *sarama.ConsumerMessage)
	for partition, offset := range offsets {
		reader := Must(consumer.ConsumePartition(topic, int32(partition), offset))
		go func() { Check(<-reader.Errors()) }()
		go func() {
			for message := range reader.Messages() {
				messages <- message
			}
		}()
	}
	for range count {
		got, headers := <-messages, [][2]*string{}
		for _, header := range got.Headers {
			headers = append(headers, [2]*string{Text(header.Key), Text(header.Value)})
		}
		Emit(Record{
			Partition: got.Partition, Offset: got.Offset, Timestamp: got.Timestamp.UnixMilli(),
			Key: Text(got.Key), Value: Text(got.Value), Headers: headers,
		})
	}
}

func (d driver) Member(wanted context.Context, group, topic string, _ bool) {
	settings := &d.config.Consumer
	settings.Offsets.Initial = sarama.OffsetOldest
	settings.Offsets.AutoCommit.Interval = 100 * time.Millisecond
	settings.Group.Heartbeat.Interval = 500 * time.Millisecond
	settings.Group.Session.Timeout = 10 * time.Second
	member := Must(sarama.NewConsumerGroupFromClient(group, d.connect()))
	for wanted.Err() == nil {
		// A session ends with each rebalance, and sarama leaves it to its caller to start the next.
		if err := member.Consume(wanted, []string{topic}, handler{}); err != nil {
			log.Print(err)
		}
	}
	Check(member.Close())
}

type handler struct{}

func (handler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (handler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (handler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for got := range claim.Messages() {
		Emit([]any{got.Partition, got.Offset})
		session.MarkMessage(got, "")
	}
	return nil
}

func (d driver) Offsets(topic string, partition int32, times []int64) {
	client := d.connect()
	for _, at := range times {
		Emit(Must(client.GetOffset(topic, partition, at)))
	}
}
