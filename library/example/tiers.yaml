# Fastest first. Relative paths start at this file's folder.
tiers:
  - name: fast
    path: fast
    capacity: 256MiB
  - name: disk
    path: db
    capacity: 10GiB
