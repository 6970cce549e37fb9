import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.connector.datagen.source.GeneratorFunction;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkV2Provider;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.connector.source.LookupTableSource;
import org.apache.flink.table.connector.source.ScanTableSource;
import org.apache.flink.table.connector.source.SourceProvider;
import org.apache.flink.table.connector.source.lookup.LookupFunctionProvider;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.functions.LookupFunction;
import org.apache.flink.table.types.DataType;

/** The events, q13's fixed table and the sinks, all in memory. A table's "role" says which it is. */
public final class Connector implements DynamicTableSourceFactory, DynamicTableSinkFactory {
    static final String BACKLOG = "backlog", URGENT = "urgent", BY_CLOCK = "by clock";

    @Override public String factoryIdentifier() { return "nexmark"; }
    @Override public Set<ConfigOption<?>> requiredOptions() { return Set.of(); }
    @Override public Set<ConfigOption<?>> optionalOptions() { return Set.of(); }

    @Override
    public DynamicTableSource createDynamicTableSource(Context context) {
        String role = context.getCatalogTable().getOptions().get("role");
        return role == null ? new Side() : new Source(role, context.getPhysicalRowDataType());
    }

    @Override
    public DynamicTableSink createDynamicTableSink(Context context) {
        return new Results(context.getCatalogTable().getOptions().get("role"), context.getPhysicalRowDataType());
    }

    private static long due(long number) {
        return Clock.current.urgentBegan + number * 1_000_000_000 / Nexmark.urgentRate;
    }

    private static RowData paced(long number) {
        if (number == 0) {
            Clock.current.urgentBegan = System.nanoTime();
        }
        while (due(number) > System.nanoTime() && !Clock.current.over) {
            LockSupport.parkNanos(due(number) - System.nanoTime());
        }
        return Events.get(number);
    }

    /** Each reader has a run of indexes, which stand for every so manyth event, so that their times go together. */
    private static GeneratorFunction<Long, RowData> backlog(long each, int readers, boolean lingers) {
        return index -> {
            long step = index % each, number = step * readers + index / each;
            if (step == 0) {
                Clock.current.start();
            } else if (lingers && step == each - 1 && Clock.current.readersDone.incrementAndGet() == readers) {
                // Flink does not close windows of processing time at the end of input. Its clock stops before the wait for them.
                // Only the last reader waits, or it would hold up the others at a checkpoint.
                Clock.current.stop();
                Thread.sleep(12_000);
            }
            return number < Clock.current.events ? Events.get(number) : Events.filler();
        };
    }

    private record Source(String role, DataType type) implements ScanTableSource {
        @Override public ChangelogMode getChangelogMode() { return ChangelogMode.insertOnly(); }
        @Override public DynamicTableSource copy() { return this; }
        @Override public String asSummaryString() { return role; }

        @Override
        public ScanRuntimeProvider getScanRuntimeProvider(ScanContext context) {
            int events = Clock.current.events, readers = Nexmark.cores;
            long each = events / readers + 2;
            return SourceProvider.of(role.equals(URGENT)
                ? new DataGeneratorSource<RowData>(Connector::paced, events, context.createTypeInformation(type))
                : new DataGeneratorSource<>(backlog(each, readers, role.equals(BY_CLOCK)), each * readers, context.createTypeInformation(type)));
        }
    }

    private record Side() implements LookupTableSource {
        @Override public DynamicTableSource copy() { return this; }
        @Override public String asSummaryString() { return "side"; }
        @Override public LookupRuntimeProvider getLookupRuntimeProvider(LookupContext context) { return LookupFunctionProvider.of(new SideRows()); }
    }

    public static final class SideRows extends LookupFunction {
        private static final List<List<RowData>> ROWS = java.util.stream.LongStream.range(0, 10_000)
            .mapToObj(key -> List.<RowData>of(GenericRowData.of(key, StringData.fromBytes(Long.toString(key).getBytes())))).toList();

        @Override public Collection<RowData> lookup(RowData key) { return ROWS.get((int) key.getLong(0)); }
    }

    private record Results(String role, DataType type) implements DynamicTableSink {
        @Override public ChangelogMode getChangelogMode(ChangelogMode requested) { return ChangelogMode.all(); }
        @Override public DynamicTableSink copy() { return this; }
        @Override public String asSummaryString() { return role; }

        @Override
        public SinkRuntimeProvider getSinkRuntimeProvider(DynamicTableSink.Context context) {
            var columns = type.getChildren().stream().map(column -> column.getLogicalType().getTypeRoot()).toList();
            boolean urgent = role.equals(URGENT), weighted = role.equals(BY_CLOCK);
            return SinkV2Provider.of((Sink<RowData>) unused -> urgent ? new Delays() : new Tally(columns, weighted));
        }
    }

    private static final class Delays implements SinkWriter<RowData> {
        @Override public void flush(boolean endOfInput) {}
        @Override public void close() {}

        @Override
        public void write(RowData row, Context context) {
            Clock clock = Clock.current;
            long due = due(row.getLong(0)), now = System.nanoTime();
            synchronized (clock) {
                if (clock.began != 0 && due >= clock.began && !clock.over) {
                    clock.delays.add((now - due) / 1e6);
                }
            }
        }
    }
}
