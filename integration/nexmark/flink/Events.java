import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.core.memory.MemorySegment;
import org.apache.flink.core.memory.MemorySegmentFactory;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.data.binary.BinaryRowData;
import org.apache.flink.table.runtime.typeutils.RowDataSerializer;
import org.apache.flink.table.types.logical.RowType;

/** The events in Flink's own binary format, in a few large arrays that cost its collector nothing. */
final class Events {
    private static final int COLUMNS = 6, SEGMENT_SHIFT = 26, NO_KIND = -1;
    private static final int[] NUMBERS = {2, 7, 5}, TEXTS = {6, 3, 3};
    private static final List<MemorySegment[]> segments = new ArrayList<>();
    private static long[] places;
    private static int[] sizes;

    static void load(String path, int count, RowType type) throws IOException {
        places = new long[count];
        sizes = new int[count];
        var serializer = new RowDataSerializer(type);
        try (var in = new DataInputStream(new BufferedInputStream(new FileInputStream(path), 1 << 20))) {
            for (int i = 0, used = 1 << SEGMENT_SHIFT; i < count; used += sizes[i++]) {
                BinaryRowData row = serializer.toBinaryRow(read(in));
                sizes[i] = row.getSizeInBytes();
                if (used + sizes[i] > 1 << SEGMENT_SHIFT) {
                    segments.add(new MemorySegment[] {MemorySegmentFactory.wrap(new byte[1 << SEGMENT_SHIFT])});
                    used = 0;
                }
                places[i] = (long) (segments.size() - 1) << SEGMENT_SHIFT | used;
                row.getSegments()[0].copyTo(row.getOffset(), segments.get(segments.size() - 1)[0], used, sizes[i]);
            }
        }
    }

    private static RowData read(DataInputStream in) throws IOException {
        int kind = in.readByte();
        var fields = new GenericRowData(NUMBERS[kind] + TEXTS[kind]);
        for (int i = 0; i < fields.getArity(); i++) {
            fields.setField(i, i < NUMBERS[kind] ? in.readLong() : StringData.fromBytes(in.readNBytes(in.readUnsignedShort())));
        }
        GenericRowData event = at(kind, fields.getLong(1));
        event.setField(3 + kind, fields);
        return event;
    }

    private static GenericRowData at(int kind, long millis) {
        return GenericRowData.of(kind, millis, TimestampData.fromEpochMillis(millis), null, null, null);
    }

    static RowData get(long number) {
        var row = new BinaryRowData(COLUMNS);
        long place = places[(int) number];
        row.pointTo(segments.get((int) (place >> SEGMENT_SHIFT)), (int) (place % (1 << SEGMENT_SHIFT)), sizes[(int) number]);
        return row;
    }

    /** Returns an event that no query takes. */
    static RowData filler() {
        return at(NO_KIND, 0);
    }
}
