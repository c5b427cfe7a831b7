description: One row per order.
timezone: Europe/Amsterdam
partitions: {every: day, column: ordered_at, start: 2024-03-28}
schedule: "0 6 * * *"  # files are loaded as they arrive; this retries failures and applies changes of code
extra_columns: fail
columns:
  order_id: {type: integer, required: true, unique: true, min: 1}
  customer_id: {type: integer, required: true, references: customers.customer_id}
  amount:
    type: decimal(12,2)
    required: true
    min: 0
  status: {type: string, required: true, allowed: [open, paid, shipped]}
  ordered_at: {type: timestamp, required: true}
checks:
  - rows: {min: 10, max: 100000}
