import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;

/** What one run has measured, from its first event to its last result. Planning and starting up are left out. */
final class Clock {
    static volatile Clock current;

    final int events;
    final List<Double> delays = new ArrayList<>();
    final AtomicInteger readersDone = new AtomicInteger();
    volatile long urgentBegan, began;
    volatile boolean over;
    private long ended, cpuBefore, cpuAfter, rows, sum, checkpoints;

    Clock(int events) {
        this.events = events;
    }

    private static long cpu() {
        return ((OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean()).getProcessCpuTime();
    }

    synchronized void start() {
        if (began == 0) {
            cpuBefore = cpu();
            began = System.nanoTime();
        }
    }

    synchronized void stop() {
        ended = System.nanoTime();
        cpuAfter = cpu();
    }

    synchronized void add(long moreRows, long moreSum, long seenCheckpoints) {
        rows += moreRows;
        sum += moreSum;
        checkpoints = Math.max(checkpoints, seenCheckpoints);
    }

    synchronized String json(long interval) {
        return "{\"tally\": {\"rows\": " + rows + ", \"sum\": " + sum + "}, \"seconds\": " + (ended - began) / 1e9
            + ", \"cpu_seconds\": " + (cpuAfter - cpuBefore) / 1e9 + ", \"checkpoints\": " + checkpoints
            + ", \"checkpoint_interval_ms\": " + interval + ", \"delays_ms\": " + delays + "}";
    }
}
