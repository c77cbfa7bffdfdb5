import java.net.URI;
import java.net.URLEncoder;
import java.net.http.*;
import java.nio.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.connector.sink2.*;
import org.apache.flink.configuration.*;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.*;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.types.logical.*;
import org.apache.flink.types.RowKind;

/** A lean at-least-once sink: RowBinary blocks, one in flight. A keyed table gets _version and _deleted after its columns. */
public class ClickHouseSink implements DynamicTableSinkFactory {
  static final ConfigOption<String> URL = ConfigOptions.key("url").stringType().noDefaultValue();

  public String factoryIdentifier() { return "clickhouse"; }
  public Set<ConfigOption<?>> requiredOptions() { return Set.of(URL); }
  public Set<ConfigOption<?>> optionalOptions() { return Set.of(); }

  public DynamicTableSink createDynamicTableSink(Context table) {
    String insert = "INSERT INTO " + table.getObjectIdentifier().getObjectName() + " FORMAT RowBinary";
    String url = table.getCatalogTable().getOptions().get("url") + "&async_insert=0&query=" + URLEncoder.encode(insert, StandardCharsets.UTF_8);
    return new Target(url, table.getPhysicalRowDataType().getLogicalType().getChildren().toArray(LogicalType[]::new),
        table.getPrimaryKeyIndexes().length > 0);
  }

  record Target(String url, LogicalType[] types, boolean keyed) implements DynamicTableSink, Sink<RowData> {
    public ChangelogMode getChangelogMode(ChangelogMode asked) { return keyed ? ChangelogMode.upsert() : ChangelogMode.insertOnly(); }
    public SinkRuntimeProvider getSinkRuntimeProvider(DynamicTableSink.Context c) { return SinkV2Provider.of(this); }
    public DynamicTableSink copy() { return this; }
    public String asSummaryString() { return "clickhouse"; }
    public SinkWriter<RowData> createWriter(WriterInitContext c) { return new Writer(this); }
  }

  static class Writer implements SinkWriter<RowData> {
    static final int BLOCK = 16 << 20;
    final Target target;
    final HttpClient http = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    ByteBuffer block = buffer(), sending = buffer();
    CompletableFuture<HttpResponse<String>> inFlight;
    long version = System.currentTimeMillis() << 20;

    Writer(Target target) { this.target = target; }
    static ByteBuffer buffer() { return ByteBuffer.allocate(2 * BLOCK).order(ByteOrder.LITTLE_ENDIAN); }

    public void write(RowData row, SinkWriter.Context c) {
      for (int i = 0; i < target.types.length; i++) {
        LogicalType type = target.types[i];
        if (type.isNullable()) block.put((byte) (row.isNullAt(i) ? 1 : 0));
        if (row.isNullAt(i)) continue;
        switch (type.getTypeRoot()) {
          case BOOLEAN -> block.put((byte) (row.getBoolean(i) ? 1 : 0));
          case INTEGER -> block.putInt(row.getInt(i));
          case BIGINT -> block.putLong(row.getLong(i));
          case DECIMAL -> block.putLong(row.getDecimal(i, 18, 2).toUnscaledLong());
          case TIMESTAMP_WITHOUT_TIME_ZONE -> block.putLong(row.getTimestamp(i, 3).getMillisecond());
          case VARCHAR -> {
            byte[] text = row.getString(i).toBytes();
            int n = text.length;
            for (; n >= 128; n >>= 7) block.put((byte) (n | 128));
            block.put((byte) n).put(text);
          }
          default -> throw new IllegalArgumentException("no RowBinary form for " + type);
        }
      }
      if (target.keyed) block.putLong(++version).put((byte) (row.getRowKind() == RowKind.DELETE ? 1 : 0));
      if (block.position() >= BLOCK) send();
    }

    void send() {
      await();
      ByteBuffer full = block;
      block = sending.clear();
      sending = full;
      inFlight = http.sendAsync(HttpRequest.newBuilder(URI.create(target.url))
          .POST(HttpRequest.BodyPublishers.ofByteArray(full.array(), 0, full.position())).build(), HttpResponse.BodyHandlers.ofString());
    }

    void await() {
      if (inFlight != null && inFlight.join().statusCode() != 200) throw new IllegalStateException(inFlight.join().body());
    }

    public void flush(boolean end) { if (block.position() > 0) send(); await(); }
    public void close() {}
  }
}
