import java.util.List;
import java.util.zip.CRC32C;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.binary.BinaryStringData;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.types.RowKind;

/** Sums up a table as tally.go does. */
final class Tally implements SinkWriter<RowData> {
    private final LogicalTypeRoot[] columns;
    private final boolean weighted; // its last column says how many times a row counts
    private final CRC32C crc = new CRC32C();
    private long rows, sum, checkpoints;

    Tally(List<LogicalTypeRoot> columns, boolean weighted) {
        this.columns = columns.toArray(LogicalTypeRoot[]::new);
        this.weighted = weighted;
    }

    @Override
    public void write(RowData row, Context context) {
        int hashed = weighted ? columns.length - 1 : columns.length;
        long hash = 1, times = weighted ? row.getLong(hashed) : 1;
        for (int i = 0; i < hashed; i++) {
            hash = (hash ^ column(row, i)) * 0x9e3779b97f4a7c15L;
            hash ^= hash >>> 32;
        }
        if (row.getRowKind() == RowKind.UPDATE_BEFORE || row.getRowKind() == RowKind.DELETE) {
            times = -times;
        }
        rows += times;
        sum += times * hash;
    }

    private long column(RowData row, int i) {
        return switch (columns[i]) {
            case BIGINT -> row.getLong(i);
            case INTEGER -> row.getInt(i);
            case TIMESTAMP_WITHOUT_TIME_ZONE -> row.getTimestamp(i, 3).getMillisecond();
            default -> checksum((BinaryStringData) row.getString(i));
        };
    }

    private long checksum(BinaryStringData text) {
        crc.reset();
        var segments = text.getSegments();
        if (segments.length == 1 && !segments[0].isOffHeap()) {
            crc.update(segments[0].getArray(), text.getOffset(), text.getSizeInBytes());
        } else {
            crc.update(text.toBytes());
        }
        return crc.getValue();
    }

    @Override
    public void flush(boolean endOfInput) {
        if (!endOfInput) {
            checkpoints++;
            return;
        }
        Clock.current.add(rows, sum, checkpoints);
        if (!weighted) {
            Clock.current.stop();
        }
    }

    @Override
    public void close() {}
}
