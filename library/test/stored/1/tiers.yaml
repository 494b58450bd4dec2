
skipProfiling: true
tiers:
  - {name: fast, path: fast, capacity: 4MiB, driver: pmem, allowVolatile: true}
  - {name: slow, path: db, capacity: 1GiB, allowVolatile: true}
