// Package contract is the part of the drivers' contract (../../README.md) that the Go drivers share.
package contract

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
)

// Driver has one method for each command.
type Driver interface {
	Create(topic string, partitions int32)
	Delete(topic string)
	Topics()
	Produce(topic, codec string, acks int16)
	Consume(topic string, count int64, offsets []int64)
	Member(wanted context.Context, group, topic string, cooperative bool)
	Offsets(topic string, partition int32, times []int64)
}

// Transactional has the commands that only some drivers have.
type Transactional interface {
	Committed(topic string, count int64, offsets []int64)
	Teller(wanted context.Context, id, orders, ledger string)
}

// Visitor is a driver that can log in.
type Visitor interface {
	Visit(login Login) (values []string)
}

// Record is one line of input or output. A header is a name and a value.
type Record struct {
	Partition int32        `json:"partition"`
	Offset    int64        `json:"offset"`
	Timestamp int64        `json:"timestamp"`
	Key       *string      `json:"key"`
	Value     *string      `json:"value"`
	Headers   [][2]*string `json:"headers"`
}

// Bootstrap is the brokers' addresses.
func Bootstrap() []string { return strings.Split(os.Args[1], ",") }

// Run carries out the command line.
func Run(driver Driver) {
	args := os.Args[3:]
	switch command := os.Args[2]; command {
	case "create":
		driver.Create(args[0], int32(number(args[1])))
	case "delete":
		driver.Delete(args[0])
	case "topics":
		driver.Topics()
	case "produce":
		driver.Produce(args[0], args[1], int16(number(args[2])))
	case "consume":
		driver.Consume(args[0], number(args[1]), numbers(args[2:]))
	case "member":
		driver.Member(watchInput(), args[0], args[1], args[2] == "cooperative")
	case "committed":
		driver.(Transactional).Committed(args[0], number(args[1]), numbers(args[2:]))
	case "teller":
		driver.(Transactional).Teller(watchInput(), args[0], args[1], args[2])
	case "visit":
		visitAll(driver.(Visitor))
	case "offsets":
		driver.Offsets(args[0], int32(number(args[1])), numbers(args[2:]))
	default:
		log.Fatalf("unknown command %s", command)
	}
}

// Input yields the records on standard input.
func Input(yield func(Record) bool) {
	for decoder := json.NewDecoder(os.Stdin); decoder.More(); {
		var record Record
		Check(decoder.Decode(&record))
		if !yield(record) {
			return
		}
	}
}

// Emit prints one line of output.
func Emit(value any) { Check(json.NewEncoder(os.Stdout).Encode(value)) }

// Check ends the driver on an error.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Must is Check for a call that also returns a value.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Bytes keeps null and empty apart.
func Bytes(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

// Text is the inverse of Bytes.
func Text(data []byte) *string {
	if data == nil {
		return nil
	}
	return new(string(data))
}

// watchInput ends with standard input.
func watchInput() context.Context {
	wanted, leave := context.WithCancel(context.Background())
	go func() {
		Must(io.ReadAll(os.Stdin))
		leave()
	}()
	return wanted
}

func number(text string) int64 { return Must(strconv.ParseInt(text, 10, 64)) }

func numbers(texts []string) (values []int64) {
	for _, text := range texts {
		values = append(values, number(text))
	}
	return values
}
