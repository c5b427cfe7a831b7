source: members.csv
timezone: UTC
read: {missing: [NA]}
max_quarantined: 50%
columns:
  id: {type: integer, required: true, unique: true}
  email: {type: string, sensitive: true, pattern: '.+@.+', max_length: 40}
  tier: {allowed: {value: [gold, basic], on_failure: warn, tolerance: 1}}
  joined: {type: date, format: "%d/%m/%Y"}
  balance: {type: "decimal(8,2)", min: {value: 0, on_failure: quarantine}}
checks:
  - {expect: balance < 1000, where: id > 0}
  - {metric: sum(balance), min: 1, max: 500.5}
  - {steady: count(*), since: 2024-01-01}
  - rows: {max: 100}
  - unenforced: kept for seven years
