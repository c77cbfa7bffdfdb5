<!-- A server's thread pools, cut down to what a laptop needs. -->
<clickhouse>
  <background_pool_size>4</background_pool_size>
  <!-- Mutations and OPTIMIZE need 25 merge slots: pool size times this ratio. -->
  <background_merges_mutations_concurrency_ratio>8</background_merges_mutations_concurrency_ratio>
  <background_schedule_pool_size>8</background_schedule_pool_size>
  <background_common_pool_size>2</background_common_pool_size>
  <background_move_pool_size>1</background_move_pool_size>
  <background_fetches_pool_size>1</background_fetches_pool_size>
  <max_thread_pool_free_size>32</max_thread_pool_free_size>
</clickhouse>
