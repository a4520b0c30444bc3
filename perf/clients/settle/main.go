// Starts a consumer group, and prints how many seconds it took to share a topic evenly, and to do so again
// after one member left.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	bootstrap  = flag.String("bootstrap", "127.0.0.1:9092", "a broker")
	topic      = flag.String("topic", "", "a topic that exists")
	partitions = flag.Int("partitions", 2000, "how many it has")
	group      = flag.String("group", "", "a group that does not exist")
	protocol   = flag.String("protocol", "classic", "classic or consumer")
	members    = flag.Int("members", 200, "how many to start")
)

// owners knows which members believe that they own which partitions.
type owners struct {
	sync.Mutex
	shares []map[int32]bool
}

func (o *owners) note(member int, owns bool) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
		o.Lock()
		defer o.Unlock()
		for _, partition := range changed[*topic] {
			if owns {
				o.shares[member][partition] = true
			} else {
				delete(o.shares[member], partition)
			}
		}
	}
}

// areEven tells whether the first count members own each partition once, and each has its part.
func (o *owners) areEven(count int) bool {
	o.Lock()
	defer o.Unlock()
	total := 0
	for _, share := range o.shares[:count] {
		if len(share) < *partitions/count || len(share) > *partitions/count+1 {
			return false
		}
		total += len(share)
	}
	owned := map[int32]bool{}
	for _, share := range o.shares[:count] {
		for partition := range share {
			owned[partition] = true
		}
	}
	return total == *partitions && len(owned) == total
}

func (o *owners) secondsUntilEven(count int, since time.Time) float64 {
	for !o.areEven(count) {
		if time.Since(since) > 2*time.Minute {
			log.Fatalf("%d members did not settle", count)
		}
		time.Sleep(5 * time.Millisecond)
	}
	return time.Since(since).Seconds()
}

func join(member int, o *owners) *kgo.Client {
	options := []kgo.Opt{
		kgo.SeedBrokers(*bootstrap), kgo.ConsumerGroup(*group), kgo.ConsumeTopics(*topic),
		kgo.HeartbeatInterval(500 * time.Millisecond), kgo.OnPartitionsAssigned(o.note(member, true)),
		kgo.OnPartitionsRevoked(o.note(member, false)), kgo.OnPartitionsLost(o.note(member, false)),
	}
	if *protocol == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		log.Fatal(err)
	}
	return client
}

func main() {
	flag.Parse()
	o := &owners{shares: make([]map[int32]bool, *members)}
	for member := range o.shares {
		o.shares[member] = map[int32]bool{}
	}

	began, clients := time.Now(), []*kgo.Client{}
	for member := range *members {
		clients = append(clients, join(member, o))
	}
	joined := o.secondsUntilEven(*members, began)

	// Their first fetches are no part of the second figure.
	time.Sleep(time.Second)
	began = time.Now()
	clients[*members-1].Close()
	fmt.Printf("{\"joined\": %f, \"left\": %f}\n", joined, o.secondsUntilEven(*members-1, began))

	var leaving sync.WaitGroup
	for _, client := range clients[:*members-1] {
		leaving.Go(client.Close)
	}
	leaving.Wait()
}
