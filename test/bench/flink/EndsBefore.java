import java.nio.charset.StandardCharsets;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.AggregateFunction;

/** The first and last 8 letters of the row before. It keeps one body for each key, where LAG would keep two. */
public class EndsBefore extends AggregateFunction<String, EndsBefore.Last> {
  public static class Last {
    public byte[] body = {};
    public String endsBefore = "";
  }

  public Last createAccumulator() { return new Last(); }
  public String getValue(Last last) { return last.endsBefore; }

  public void accumulate(Last last, @DataTypeHint(value = "STRING", bridgedTo = StringData.class) StringData body) {
    if (last.body.length > 0) last.endsBefore = letters(last.body, 0) + letters(last.body, last.body.length - 8);
    last.body = body.toBytes();
  }

  static String letters(byte[] body, int from) { return new String(body, from, 8, StandardCharsets.ISO_8859_1); }
}
