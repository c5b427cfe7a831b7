source: hours/{partition:%H%z}.csv
timezone: Europe/Amsterdam
partitions: {every: hour, column: at, start: "2024-10-27 01:00", end: "2024-10-27 03:00"}
max_quarantined: 100%
columns:
  at: {type: timestamptz}
  level: {type: integer, min: {value: 0, on_failure: quarantine}}
