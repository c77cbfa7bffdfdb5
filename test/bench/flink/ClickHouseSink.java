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
  static final ConfigOption<String> ORDER_BY = ConfigOptions.key("order-by").stringType().defaultValue("");

  public String factoryIdentifier() { return "clickhouse"; }
  public Set<ConfigOption<?>> requiredOptions() { return Set.of(URL); }
  public Set<ConfigOption<?>> optionalOptions() { return Set.of(ORDER_BY); }

  public DynamicTableSink createDynamicTableSink(Context table) {
    createIfMissing(table);
    String insert = "INSERT INTO " + table.getObjectIdentifier().getObjectName() + " FORMAT RowBinary";
    String url = table.getCatalogTable().getOptions().get("url") + "&async_insert=0&query=" + URLEncoder.encode(insert, StandardCharsets.UTF_8);
    return new Target(url, table.getPhysicalRowDataType().getLogicalType().getChildren().toArray(LogicalType[]::new),
        table.getPrimaryKeyIndexes().length > 0);
  }

  /** A table that tables.sql lacks gets the declared columns, and is sorted as streamer's is: by its key, else by order-by. */
  static void createIfMissing(Context table) {
    var fields = ((RowType) table.getPhysicalRowDataType().getLogicalType()).getFields();
    var columns = new StringJoiner(", ");
    for (var field : fields) columns.add("`" + field.getName() + "` " + columnType(field.getType()));
    var key = new StringJoiner(", ");
    for (int i : table.getPrimaryKeyIndexes()) key.add(fields.get(i).getName());
    String create = "CREATE TABLE IF NOT EXISTS " + table.getObjectIdentifier().getObjectName() + " (" + columns + (key.length() == 0
        ? ") ENGINE MergeTree ORDER BY (" + table.getCatalogTable().getOptions().getOrDefault(ORDER_BY.key(), "") + ")"
        : ", _version UInt64, _deleted UInt8) ENGINE ReplacingMergeTree(_version, _deleted) ORDER BY (" + key + ")");
    var request = HttpRequest.newBuilder(URI.create(table.getCatalogTable().getOptions().get("url"))).POST(HttpRequest.BodyPublishers.ofString(create));
    expectOK(client().sendAsync(request.build(), HttpResponse.BodyHandlers.ofString()).join());
  }

  static String columnType(LogicalType type) {
    String name = switch (type.getTypeRoot()) {
      case BOOLEAN -> "UInt8";
      case INTEGER -> "Int32";
      case BIGINT -> "Int64";
      case DECIMAL -> "Decimal(18, " + ((DecimalType) type).getScale() + ")";
      case TIMESTAMP_WITHOUT_TIME_ZONE -> "DateTime64(3)";
      case VARCHAR -> "String";
      default -> throw new IllegalArgumentException("no column for " + type);
    };
    return type.isNullable() ? "Nullable(" + name + ")" : name;
  }

  static HttpClient client() { return HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build(); }

  static void expectOK(HttpResponse<String> reply) {
    if (reply.statusCode() != 200) throw new IllegalStateException(reply.body());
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
    final HttpClient http = client();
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
          case DECIMAL -> block.putLong(row.getDecimal(i, 18, ((DecimalType) type).getScale()).toUnscaledLong());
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
      if (inFlight != null) expectOK(inFlight.join());
    }

    public void flush(boolean end) { if (block.position() > 0) send(); await(); }
    public void close() {}
  }
}
