import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives Apache Kafka's Java client. The contract is in ../README.md. */
public final class Driver {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Map<String, Object> SETTINGS = new HashMap<>();

    public static void main(String[] line) throws Exception {
        SETTINGS.put("bootstrap.servers", line[0]);
        var args = List.of(line).subList(2, line.length);
        switch (line[1]) {
            case "create" -> create(args.get(0), Integer.parseInt(args.get(1)));
            case "delete" -> delete(args.get(0));
            case "topics" -> topics();
            case "produce" -> produce(args.get(0), args.get(1), args.get(2));
            case "consume" -> consume(args.get(0), Integer.parseInt(args.get(1)), numbersFrom(2, args));
            case "nearby" -> {
                SETTINGS.put("client.rack", args.get(0));
                consume(args.get(1), Integer.parseInt(args.get(2)), numbersFrom(3, args));
            }
            case "committed" -> {
                SETTINGS.put("isolation.level", "read_committed");
                consume(args.get(0), Integer.parseInt(args.get(1)), numbersFrom(2, args));
            }
            case "teller" -> teller(args.get(0), args.get(1), args.get(2));
            case "member" -> member(args.get(0), args.get(1), args.get(2));
            case "offsets" -> offsets(args.get(0), Integer.parseInt(args.get(1)), numbersFrom(2, args));
            case "visit" -> Login.forEach(Login::visit);
            case "refused" -> Login.forEach(Login::refused);
            case "stay" -> Login.forEach(login -> login.stay(Integer.parseInt(args.get(0))));
            default -> throw new IllegalArgumentException("unknown command " + line[1]);
        }
    }

    private static void create(String topic, int partitions) throws Exception {
        try (var admin = Admin.create(SETTINGS)) {
            admin.createTopics(List.of(new NewTopic(topic, partitions, (short) 1))).all().get();
        }
    }

    private static void delete(String topic) throws Exception {
        try (var admin = Admin.create(SETTINGS)) {
            admin.deleteTopics(List.of(topic)).all().get();
        }
    }

    private static void topics() throws Exception {
        try (var admin = Admin.create(SETTINGS)) {
            var topics = admin.describeTopics(admin.listTopics().names().get()).allTopicNames().get();
            topics.forEach((name, topic) -> emit(List.of(name, topic.partitions().size())));
        }
    }

    private static void produce(String topic, String codec, String acks) throws Exception {
        SETTINGS.putAll(Map.of("compression.type", codec, "acks", acks, "enable.idempotence", acks.equals("-1")));
        var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        var sends = new ArrayList<Future<?>>();
        try (var producer = new KafkaProducer<>(SETTINGS, new StringSerializer(), new StringSerializer())) {
            for (String line; (line = input.readLine()) != null; ) {
                sends.add(producer.send(parseRecord(topic, JSON.readTree(line)), (sent, error) -> {
                    if (error == null) {
                        emit(List.of(sent.partition(), sent.offset()));
                    }
                }));
            }
            for (var send : sends) {
                send.get();
            }
        }
    }

    private static ProducerRecord<String, String> parseRecord(String topic, JsonNode json) {
        var record = new ProducerRecord<>(topic, json.get("partition").intValue(), json.get("timestamp").longValue(),
            json.get("key").textValue(), json.get("value").textValue());
        for (var header : json.get("headers")) {
            var value = header.get(1).textValue();
            record.headers().add(header.get(0).textValue(), value == null ? null : value.getBytes(UTF_8));
        }
        return record;
    }

    private static void consume(String topic, int count, List<Long> offsets) {
        var partitions = IntStream.range(0, offsets.size()).mapToObj(at -> new TopicPartition(topic, at)).toList();
        try (var consumer = consumer()) {
            consumer.assign(partitions);
            partitions.forEach(each -> consumer.seek(each, offsets.get(each.partition())));
            while (count > 0) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    var json = JSON.createObjectNode().put("partition", record.partition())
                        .put("offset", record.offset()).put("timestamp", record.timestamp())
                        .put("key", record.key()).put("value", record.value());
                    var headers = json.putArray("headers");
                    for (var header : record.headers()) {
                        var value = header.value() == null ? null : new String(header.value(), UTF_8);
                        headers.addArray().add(header.key()).add(value);
                    }
                    emit(json);
                    count--;
                }
            }
        }
    }

    private static void member(String group, String topic, String style) {
        SETTINGS.putAll(Map.of("group.id", group, "auto.offset.reset", "earliest", "auto.commit.interval.ms", 100));
        if (style.equals("consumer")) {
            SETTINGS.put("group.protocol", "consumer");
        } else {
            var assignor = style.equals("eager") ? RangeAssignor.class : CooperativeStickyAssignor.class;
            SETTINGS.putAll(Map.of("partition.assignment.strategy", assignor.getName(), "heartbeat.interval.ms", 500,
                "session.timeout.ms", 10_000));
        }
        var input = watchInput();
        try (var consumer = consumer()) {
            consumer.subscribe(List.of(topic));
            while (!input.isDone()) {
                consumer.poll(Duration.ofMillis(100)).forEach(got -> emit(List.of(got.partition(), got.offset())));
            }
        }
    }

    private static void teller(String id, String orders, String ledger) throws Exception {
        try (var producer = transactionalProducer(id)) {
            SETTINGS.putAll(Map.of("group.id", orders, "group.instance.id", id, "auto.offset.reset", "earliest",
                "enable.auto.commit", false, "isolation.level", "read_committed", "max.poll.records", 1,
                "heartbeat.interval.ms", 500));
            var input = watchInput();
            try (var consumer = consumer()) {
                consumer.subscribe(List.of(orders));
                for (int count = 1; !input.isDone(); ) {
                    var polled = consumer.poll(Duration.ofMillis(100));
                    for (var order : polled) {
                        if (count++ % 4 == 0) {
                            book(producer, ledger, order.value());
                            producer.sendOffsetsToTransaction(polled.nextOffsets(), consumer.groupMetadata());
                            producer.abortTransaction();
                        }
                        book(producer, ledger, order.value());
                        producer.sendOffsetsToTransaction(polled.nextOffsets(), consumer.groupMetadata());
                        producer.commitTransaction();
                        emit(order.value());
                    }
                }
            }
        }
    }

    private static KafkaProducer<String, String> transactionalProducer(String id) {
        var settings = new HashMap<>(SETTINGS);
        settings.put("transactional.id", id);
        var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
        producer.initTransactions();
        return producer;
    }

    private static void book(KafkaProducer<String, String> producer, String ledger, String order) throws Exception {
        var words = order.split(" ");
        producer.beginTransaction();
        producer.send(new ProducerRecord<>(ledger, Integer.valueOf(words[0]), order, "-" + words[2])).get();
        Thread.sleep(20);
        producer.send(new ProducerRecord<>(ledger, Integer.valueOf(words[1]), order, words[2])).get();
    }

    private static Future<?> watchInput() {
        var input = new FutureTask<>(System.in::readAllBytes);
        var reader = new Thread(input);
        reader.setDaemon(true);
        reader.start();
        return input;
    }

    private static void offsets(String topic, int index, List<Long> times) {
        var partition = new TopicPartition(topic, index);
        try (var consumer = consumer()) {
            for (long time : times) {
                if (time == -2) {
                    emit(consumer.beginningOffsets(List.of(partition)).get(partition));
                } else if (time == -1) {
                    emit(consumer.endOffsets(List.of(partition)).get(partition));
                } else {
                    var found = consumer.offsetsForTimes(Map.of(partition, time)).get(partition);
                    emit(found == null ? -1 : found.offset());
                }
            }
        }
    }

    private static KafkaConsumer<String, String> consumer() {
        SETTINGS.putIfAbsent("auto.offset.reset", "none");
        return new KafkaConsumer<>(SETTINGS, new StringDeserializer(), new StringDeserializer());
    }

    private static List<Long> numbersFrom(int first, List<String> args) {
        return args.stream().skip(first).map(Long::valueOf).toList();
    }

    static void emit(Object value) {
        System.out.writeBytes((JSON.valueToTree(value) + "\n").getBytes(UTF_8));
    }
}
