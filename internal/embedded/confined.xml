<!-- For dev and demo, whose ClickHouse has no login. The first rule that fits a request takes it. -->
<clickhouse>
  <http_handlers>
    <rule>
      <headers><Origin>regex:.+</Origin></headers>
      <handler><type>static</type><status>403</status><response_content>This ClickHouse takes no request from a web page.
</response_content></handler>
    </rule>
    <!-- A page's images and links have no Origin. -->
    <rule>
      <headers><Sec-Fetch-Site>regex:.+</Sec-Fetch-Site></headers>
      <handler><type>static</type><status>403</status><response_content>This ClickHouse takes no request from a web page.
</response_content></handler>
    </rule>
    <rule>
      <url>/ping</url>
      <handler><type>ping</type></handler>
    </rule>
    <!-- A page can point its own name at this machine, but cannot have one of these. -->
    <rule>
      <headers><Host>regex:(?i)(localhost|127\.0\.0\.1)(:\d+)?</Host></headers>
      <handler><type>dynamic_query_handler</type></handler>
    </rule>
    <rule>
      <handler><type>static</type><status>403</status><response_content>Call this ClickHouse localhost or 127.0.0.1.
</response_content></handler>
    </rule>
  </http_handlers>

  <users_config>streamer.d/confined.xml</users_config>
  <profiles><default/></profiles>
  <users>
    <default>
      <password/>
      <profile>default</profile>
      <grants>
        <query>GRANT ALL ON *.*</query>
        <query>REVOKE READ, WRITE ON FILE</query>
        <query>REVOKE READ, WRITE ON SQLITE</query>
      </grants>
    </default>
  </users>
</clickhouse>
