source: days/{partition}.csv
timezone: Europe/Amsterdam
partitions: {every: day, column: seen, start: 2024-03-30, end: 2024-04-01, if_absent: empty}
max_quarantined: 1
columns:
  visit: {type: integer, unique: true}
  member: {type: integer, references: {value: members.id, on_failure: quarantine}}
  seen: {type: timestamp}
checks:
  - fresh: {column: seen, within: 2d}
