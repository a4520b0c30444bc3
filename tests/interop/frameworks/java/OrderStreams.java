import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * Joins each order with its customer's region, and counts each region's orders by the minute.
 *
 * <p>Takes a properties file and a path. Once that path exists, it hangs in the middle of a transaction.
 */
public final class OrderStreams {
    public static void main(String[] arguments) throws Exception {
        var builder = new StreamsBuilder();
        var regions = builder.<String, String>table("customers", Materialized.as("regions"));
        var joined = builder.<String, String>stream("orders").join(regions, (order, region) -> order + " " + region);
        joined.to("joined");
        joined.groupBy((customer, order) -> order.split(" ")[1])
                .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), Duration.ofDays(1)))
                .count(Materialized.as("counts"))
                .toStream()
                .map((at, count) -> KeyValue.pair(at.key() + " " + at.window().start(), count.toString()))
                .to("counted");
        // Branches run in this order, so the record has been sent to "joined" by now.
        joined.foreach((customer, order) -> hangIfAsked(Path.of(arguments[1]), order));

        var streams = new KafkaStreams(builder.build(), Utils.loadProps(arguments[0]));
        streams.setGlobalStateRestoreListener(new Restores());
        streams.start();
    }

    private static void hangIfAsked(Path request, String order) {
        if (Files.exists(request)) {
            System.out.println("hanging after " + order);
            while (true) {
                LockSupport.park();
            }
        }
    }

    private static final class Restores implements StateRestoreListener {
        @Override
        public void onRestoreStart(TopicPartition changelog, String store, long start, long end) {}

        @Override
        public void onBatchRestored(TopicPartition changelog, String store, long end, long records) {}

        @Override
        public void onRestoreEnd(TopicPartition changelog, String store, long records) {
            System.out.println("restored " + store + " " + records);
        }
    }
}
