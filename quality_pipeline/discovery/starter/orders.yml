# To see the gate work, make an amount in data/orders.csv negative and build again.
description: One row per order.
source: data/orders.csv
columns:
  order_id: {type: integer, required: true, unique: true}
  customer_id: {type: integer, required: true, references: customers.customer_id}
  ordered_on: {type: date, required: true}
  amount:
    type: decimal(12,2)
    required: true
    min: 0
