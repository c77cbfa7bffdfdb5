import java.io.*;
import java.nio.file.*;
import org.apache.flink.table.api.*;

/**
 * Runs each script named on standard input (SET, DDL and INSERT statements) as one Flink job, all in one JVM.
 * It prints "started" once the job is planned and submitted, and "done" when it has ended.
 */
public class Peer {
  public static void main(String[] args) {
    try (var scripts = new BufferedReader(new InputStreamReader(System.in))) {
      for (String script; (script = scripts.readLine()) != null; ) run(Path.of(script));
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1); // Flink's threads would keep the JVM alive.
    }
    System.exit(0);
  }

  static void run(Path script) throws Exception {
    var env = TableEnvironment.create(EnvironmentSettings.inStreamingMode());
    var inserts = env.createStatementSet();
    for (String statement : Files.readString(script).replaceAll("(?m)^--.*", "").strip().split(";\\s*")) {
      if (statement.startsWith("SET ")) env.getConfig().set(statement.split("'")[1], statement.split("'")[3]);
      else if (statement.startsWith("INSERT ")) inserts.addInsertSql(statement);
      else env.executeSql(statement);
    }
    var job = inserts.execute();
    System.out.println("started");
    job.await();
    System.out.println("done");
  }
}
