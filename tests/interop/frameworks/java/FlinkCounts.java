import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.state.CheckpointListener;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.flink.util.ParameterTool;

/**
 * Copies "KEY NUMBER" from one topic to another, and adds how often it has seen that key.
 *
 * <p>Takes a properties file and a path. While that path exists, it hangs between a checkpoint and the commit of that
 * checkpoint's transaction, with one more result sent in the next transaction. Then it fails.
 */
public final class FlinkCounts {
    public static void main(String[] arguments) throws Exception {
        var settings = ParameterTool.fromPropertiesFile(arguments[0]);
        var source = KafkaSource.<String>builder()
                .setBootstrapServers(settings.get("bootstrap.servers"))
                .setTopics("events")
                .setGroupId("flink")
                .setValueOnlyDeserializer(new SimpleStringSchema())
                .build();
        var records = KafkaRecordSerializationSchema.<String>builder()
                .setTopic("counted")
                .setKeySerializationSchema(new SimpleStringSchema())
                .setValueSerializationSchema(new SimpleStringSchema())
                .build();
        var sink = KafkaSink.<String>builder()
                .setBootstrapServers(settings.get("bootstrap.servers"))
                .setRecordSerializer(records)
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix("flink")
                // Flink's default, an hour, is above the default transaction.max.timeout.ms of Kafka and of Quoll.
                .setProperty("transaction.timeout.ms", "900000")
                .build();

        var job = StreamExecutionEnvironment.createLocalEnvironment(1, Configuration.fromMap(settings.toMap()));
        job.fromSource(source, WatermarkStrategy.noWatermarks(), "events")
                .keyBy(event -> event.split(" ")[0])
                .flatMap(new Count(arguments[1]))
                .sinkTo(sink);
        job.execute();
    }

    /** It is chained to the sink, so while it hangs, the sink does not hear that a checkpoint is complete. */
    private static final class Count
            implements FlatMapFunction<String, String>, CheckpointedFunction, CheckpointListener {
        private static final long serialVersionUID = 1;

        private final String request;
        private transient ValueState<Long> seen;
        private long taken;
        private long completed;
        private long recordsSinceCheckpoint;
        private long recordsInCheckpoint;

        Count(String request) {
            this.request = request;
        }

        @Override
        public void flatMap(String event, Collector<String> out) throws Exception {
            recordsSinceCheckpoint++;
            seen.update(seen.value() == null ? 1 : seen.value() + 1);
            var result = event + " " + seen.value();
            out.collect(result);
            if (taken > completed && recordsInCheckpoint > 0 && Files.exists(Path.of(request))) {
                System.out.println("hanging after " + taken + " " + result);
                while (Files.exists(Path.of(request))) {
                    Thread.sleep(20);
                }
                throw new IllegalStateException("failing on request");
            }
        }

        @Override
        public void initializeState(FunctionInitializationContext context) {
            seen = context.getKeyedStateStore().getState(new ValueStateDescriptor<>("seen", Long.class));
            context.getRestoredCheckpointId().ifPresent(id -> System.out.println("restored " + id));
        }

        @Override
        public void snapshotState(FunctionSnapshotContext context) {
            taken = context.getCheckpointId();
            recordsInCheckpoint = recordsSinceCheckpoint;
            recordsSinceCheckpoint = 0;
        }

        @Override
        public void notifyCheckpointComplete(long id) {
            completed = id;
        }
    }
}
