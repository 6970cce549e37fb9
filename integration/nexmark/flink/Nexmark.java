import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TablePipeline;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.table.types.logical.RowType;

/** Runs one query, or the mixed load, first to warm up and then by the clock. on_flink.go gives it its arguments. */
public final class Nexmark {
    private static final int MIXED = -1;
    private static final Map<String, String> statements = new HashMap<>();
    static int cores, urgentRate;
    private static long interval;

    public static final class CountChar extends ScalarFunction {
        public long eval(String text, String character) {
            long count = 0;
            for (int i = text.indexOf(character); i >= 0; i = text.indexOf(character, i + 1)) {
                count++;
            }
            return count;
        }
    }

    public static void main(String[] args) throws Exception {
        int events = Integer.parseInt(args[2]), query = Integer.parseInt(args[3]);
        interval = Long.parseLong(args[4]);
        cores = Integer.parseInt(args[5]);
        urgentRate = Integer.parseInt(args[7]);
        String sql = new String(Nexmark.class.getResourceAsStream("queries.sql").readAllBytes(), StandardCharsets.UTF_8);
        for (String part : sql.split("(?m)^-- ")) {
            statements.put(part.lines().findFirst().orElse("").split(":")[0], part.substring(part.indexOf('\n') + 1));
        }
        Table all = environment(args[1], Connector.BACKLOG).from("events");
        Events.load(args[0], events, (RowType) all.getResolvedSchema().toPhysicalRowDataType().getLogicalType());
        run(args[1] + "/warm", query, Math.min(events, Integer.parseInt(args[6])));
        System.out.println(run(args[1] + "/timed", query, events).json(interval));
        System.exit(0);
    }

    private static Clock run(String dir, int query, int events) throws Exception {
        Clock clock = Clock.current = new Clock(events);
        var pipelines = (query == MIXED ? List.of(4, 5, 7) : List.of(query)).stream().map(number -> plan(dir, number)).toList();
        System.gc();
        TableResult urgent = null;
        if (query == MIXED) {
            urgent = environment(dir, Connector.URGENT).sqlQuery(statements.get("urgent")).executeInsert(sink(Connector.URGENT));
            while (clock.urgentBegan == 0) {
                Thread.sleep(10);
            }
        }
        var jobs = new ArrayList<TableResult>();
        for (var pipeline : pipelines) {
            jobs.add(pipeline.execute());
        }
        for (var job : jobs) {
            job.await();
        }
        if (query == 10) { // its files are committed last
            clock.stop();
        }
        clock.over = true;
        if (urgent != null) {
            urgent.await();
        }
        return clock;
    }

    private static TablePipeline plan(String dir, int query) {
        String role = query == 12 ? Connector.BY_CLOCK : Connector.BACKLOG;
        return environment(dir, role).sqlQuery(statements.get("q" + query))
            .insertInto(query == 10 ? TableDescriptor.forConnector("filesystem").option("path", dir + "/out").format("csv").build() : sink(role));
    }

    private static TableDescriptor sink(String role) {
        return TableDescriptor.forConnector("nexmark").option("role", role).build();
    }

    private static TableEnvironment environment(String dir, String role) {
        var settings = new HashMap<>(Map.of(
            "pipeline.object-reuse", "true",
            "restart-strategy.type", "none",
            "rest.bind-address", "127.0.0.1",
            "parallelism.default", "1"));
        if (!role.equals(Connector.URGENT)) {
            settings.putAll(Map.of(
                "parallelism.default", Integer.toString(cores),
                "state.backend.type", "hashmap",
                "execution.checkpointing.interval", interval + " ms",
                "execution.checkpointing.dir", "file://" + dir + "/checkpoints",
                "table.exec.mini-batch.enabled", "true",
                "table.exec.mini-batch.allow-latency", "2 s",
                "table.exec.mini-batch.size", "50000"));
        }
        System.getProperties().stringPropertyNames().stream().filter(name -> name.startsWith("flink."))
            .forEach(name -> settings.put(name.substring("flink.".length()), System.getProperty(name)));
        var tables = TableEnvironment.create(Configuration.fromMap(settings));
        tables.createTemporarySystemFunction("count_char", CountChar.class);
        for (String statement : statements.get("tables").strip().split(";")) {
            tables.executeSql(statement.replace("$ROLE", role));
        }
        return tables;
    }
}
