description: The shop's daily export. It repeats some orders, and has some without an id or with a negative amount.
source: ../../../data/orders/{partition}.csv
timezone: Europe/Amsterdam
partitions: {every: day, column: ordered_at, start: 2024-03-28}
columns:
  order_id: {type: integer, required: {tolerance: 10%}, min: 1}
  customer_id: {type: integer, required: {tolerance: 10%}, min: 1}
  amount:
    type: decimal(12,2)
    required: true
  status: {type: string, required: true, allowed: [open, paid, shipped]}
  ordered_at: {type: timestamp, required: true}
