package main

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	. "drivers/contract"
)

func mechanism(login Login) sasl.Mechanism {
	return map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: login.User, Pass: login.Password}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: login.User, Pass: login.Password}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: login.User, Pass: login.Password}.AsSha512Mechanism(),
		"OAUTHBEARER":   oauth.Auth{Token: login.Token}.AsMechanism(),
	}[login.Mechanism]
}

func (driver) Visit(login Login) (values []string) {
	options := append(
		withUsual(), kgo.SeedBrokers(strings.Split(login.Bootstrap, ",")...), kgo.DialTLSConfig(login.TLS()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ConsumerGroup(login.Topic), kgo.ConsumeTopics(login.Topic), kgo.DisableAutoCommit(),
	)
	if login.Mechanism != "" {
		options = append(options, kgo.SASL(mechanism(login)))
	}
	client := Must(kgo.NewClient(options...))
	defer client.Close()
	for partition, value := range Greetings {
		record := &kgo.Record{Topic: login.Topic, Partition: int32(partition), Value: []byte(value)}
		Check(client.ProduceSync(ctx, record).FirstErr())
	}
	for len(values) < len(Greetings) {
		fetches := client.PollFetches(ctx)
		Check(fetches.Err())
		fetches.EachRecord(func(got *kgo.Record) { values = append(values, string(got.Value)) })
	}
	Check(client.CommitUncommittedOffsets(ctx))
	return values
}
