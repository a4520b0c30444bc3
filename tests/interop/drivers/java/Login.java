import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule;
import org.apache.kafka.common.security.plain.PlainLoginModule;
import org.apache.kafka.common.security.scram.ScramLoginModule;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** One login, and the driver's commands that take such. Logins run side by side, so that one JVM serves many. */
final class Login {
    private static final List<String> GREETINGS = List.of("zero", "one", "two");

    private final Map<String, Object> settings = new HashMap<>();
    private final String topic;

    interface Command {
        Object run(Login login) throws Exception;
    }

    static void forEach(Command command) throws Exception {
        var tasks = new ArrayList<FutureTask<Object>>();
        for (var line : new String(System.in.readAllBytes(), UTF_8).split("\n")) {
            var login = new Login(new ObjectMapper().readTree(line));
            var task = new FutureTask<>(() -> command.run(login));
            var thread = new Thread(task);
            thread.setDaemon(true);
            thread.start();
            tasks.add(task);
        }
        for (var task : tasks) {
            Driver.emit(task.get());
        }
    }

    private Login(JsonNode login) {
        topic = login.get("topic").textValue();
        settings.putAll(Map.of("bootstrap.servers", login.get("bootstrap").textValue(),
            "security.protocol", login.get("protocol").textValue(),
            "ssl.truststore.type", "PEM", "ssl.truststore.location", login.get("authority").textValue()));
        if (login.hasNonNull("certificate")) {
            settings.putAll(Map.of("ssl.keystore.type", "PEM",
                "ssl.keystore.location", login.get("certificate").textValue()));
        }
        if (login.hasNonNull("mechanism")) {
            useSasl(login.get("mechanism").textValue(), login);
        }
    }

    private void useSasl(String mechanism, JsonNode login) {
        var module = (mechanism.equals("PLAIN") ? PlainLoginModule.class : ScramLoginModule.class).getName();
        var options = "username=%s password=%s";
        if (mechanism.equals("OAUTHBEARER")) {
            var url = login.get("token_url").textValue();
            System.setProperty("org.apache.kafka.sasl.oauthbearer.allowed.urls", url);
            settings.putAll(Map.of("sasl.oauthbearer.token.endpoint.url", url,
                "sasl.login.callback.handler.class", OAuthBearerLoginCallbackHandler.class));
            module = OAuthBearerLoginModule.class.getName();
            options = "clientId=%s clientSecret=%s";
        }
        // As JSON, the two come in quotes.
        var jaas = module + " required " + options.formatted(login.get("user"), login.get("password")) + ";";
        settings.putAll(Map.of("sasl.mechanism", mechanism, "sasl.jaas.config", jaas));
    }

    List<String> visit() throws Exception {
        try (var producer = producer()) {
            for (int partition = 0; partition < GREETINGS.size(); partition++) {
                write(producer, partition);
            }
        }
        settings.putAll(Map.of("group.id", topic, "auto.offset.reset", "earliest", "enable.auto.commit", false));
        var values = new ArrayList<String>();
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (values.size() < GREETINGS.size()) {
                consumer.poll(Duration.ofSeconds(1)).forEach(got -> values.add(got.value()));
            }
            consumer.commitSync();
        }
        return values.stream().sorted().toList();
    }

    String refused() throws InterruptedException {
        // Otherwise the error depends on whether the producer's id or its metadata is refused first.
        settings.put("enable.idempotence", false);
        try (var producer = producer()) {
            write(producer, 0);
            return null;
        } catch (ExecutionException failure) {
            return failure.getCause().getClass().getSimpleName();
        }
    }

    Map<String, Long> stay(int times) throws Exception {
        try (var producer = producer()) {
            long sent = 0;
            for (; total(producer, "successful-reauthentication") < times; sent++) {
                write(producer, 0);
            }
            return Map.of("sent", sent, "retries", total(producer, "record-retry"),
                "failed", total(producer, "failed-reauthentication"));
        }
    }

    private KafkaProducer<String, String> producer() {
        return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    }

    private void write(KafkaProducer<String, String> producer, int partition)
        throws InterruptedException, ExecutionException {
        producer.send(new ProducerRecord<>(topic, partition, null, GREETINGS.get(partition))).get();
    }

    private static long total(KafkaProducer<?, ?> producer, String event) {
        for (var metric : producer.metrics().values()) {
            var name = metric.metricName();
            if (name.group().equals("producer-metrics") && name.name().equals(event + "-total")) {
                return ((Number) metric.metricValue()).longValue();
            }
        }
        throw new KafkaException("the producer does not count " + event);
    }
}
