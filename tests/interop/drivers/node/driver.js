// Drives KafkaJS, which consumes only in groups. The contract is in ../README.md.
const { text } = require("node:stream/consumers");
const { CompressionTypes, Kafka, Partitioners, logLevel } = require("kafkajs");

const [bootstrap, command, ...args] = process.argv.slice(2);
const logCreator = () => (entry) => console.error(entry.log);
const kafka = new Kafka({ brokers: bootstrap.split(","), logLevel: logLevel.WARN, logCreator });
const emit = (value) => console.log(JSON.stringify(value));
const memberTiming = { heartbeatInterval: 500, sessionTimeout: 10_000, maxWaitTimeInMs: 500 };

async function using(client, work) {
  await client.connect();
  await work(client);
  await client.disconnect();
}

function parseMessage(line) {
  const record = JSON.parse(line);
  const headers = {};
  for (const [name, value] of record.headers) (headers[name] ??= []).push(value);
  return { ...record, headers };
}

async function lookUp(admin, topic, index, time) {
  const ours = (partitions) => partitions.find((each) => each.partition === index);
  const { low, high } = ours(await admin.fetchTopicOffsets(topic));
  if (time < 0) return time === -2 ? low : high;
  // KafkaJS turns "no match" into the end offset.
  const { offset } = ours(await admin.fetchTopicOffsetsByTimestamp(topic, time));
  return offset === high ? -1 : offset;
}

const commands = {
  create: (topic, partitions) =>
    using(kafka.admin(), async (admin) => {
      const topics = [{ topic, numPartitions: Number(partitions), replicationFactor: 1 }];
      // Its wait for leaders gives up if Kafka's metadata lags behind the creation.
      if (!(await admin.createTopics({ topics, waitForLeaders: false }))) throw new Error(`${topic} exists`);
    }),

  delete: (topic) => using(kafka.admin(), (admin) => admin.deleteTopics({ topics: [topic] })),

  topics: () =>
    using(kafka.admin(), async (admin) => {
      for (const topic of (await admin.fetchTopicMetadata()).topics) emit([topic.name, topic.partitions.length]);
    }),

  // KafkaJS leaves batching to its caller, so this sends the whole input in one request.
  produce: (topic, codec, acks) =>
    using(
      kafka.producer({ idempotent: acks === "-1", createPartitioner: Partitioners.DefaultPartitioner }),
      async (producer) => {
        const messages = (await text(process.stdin)).trimEnd().split("\n").map(parseMessage);
        const compression = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP }[codec];
        const results = await producer.send({ topic, messages, compression, acks: Number(acks) });
        const next = Object.fromEntries(results.map((each) => [each.partition, Number(each.baseOffset)]));
        for (const { partition } of messages) emit([partition, acks === "0" ? -1 : next[partition]++]);
      },
    ),

  member: (groupId, topic) =>
    using(kafka.consumer({ groupId, ...memberTiming }), async (consumer) => {
      await consumer.subscribe({ topic, fromBeginning: true });
      await consumer.run({ eachMessage: async ({ partition, message }) => emit([partition, Number(message.offset)]) });
      await text(process.stdin);
    }),

  offsets: (topic, partition, ...times) =>
    using(kafka.admin(), async (admin) => {
      for (const time of times) emit(Number(await lookUp(admin, topic, Number(partition), Number(time))));
    }),
};

commands[command](...args);
