import java.net.URI;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.connector.source.*;
import org.apache.flink.table.connector.source.lookup.LookupFunctionProvider;
import org.apache.flink.table.data.*;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.functions.*;

/** A table of a BIGINT key and a STRING, which each task reads once into a hash map. */
public class ClickHouseLookup implements DynamicTableSourceFactory {
  public String factoryIdentifier() { return "clickhouse"; }
  public Set<ConfigOption<?>> requiredOptions() { return Set.of(ClickHouseSink.URL); }
  public Set<ConfigOption<?>> optionalOptions() { return Set.of(); }

  public DynamicTableSource createDynamicTableSource(Context table) {
    String select = "SELECT * FROM " + table.getObjectIdentifier().getObjectName() + " FORMAT TSV";
    return new Side(table.getCatalogTable().getOptions().get("url") + "&query=" + URLEncoder.encode(select, StandardCharsets.UTF_8));
  }

  record Side(String url) implements LookupTableSource {
    public LookupRuntimeProvider getLookupRuntimeProvider(LookupContext c) { return LookupFunctionProvider.of(new Finder(url)); }
    public DynamicTableSource copy() { return this; }
    public String asSummaryString() { return "clickhouse"; }
  }

  public static class Finder extends LookupFunction {
    final String url;
    transient Map<Long, Collection<RowData>> rows;

    Finder(String url) { this.url = url; }

    public void open(FunctionContext c) throws Exception {
      rows = new HashMap<>();
      try (var reply = URI.create(url).toURL().openStream()) {
        for (String line : new String(reply.readAllBytes(), StandardCharsets.UTF_8).split("\n")) {
          String[] cells = line.split("\t");
          long key = Long.parseLong(cells[0]);
          rows.put(key, List.of(GenericRowData.of(key, StringData.fromBytes(cells[1].getBytes(StandardCharsets.UTF_8)))));
        }
      }
    }

    public Collection<RowData> lookup(RowData key) { return rows.getOrDefault(key.getLong(0), List.of()); }
  }
}
