columns:
  # A join that fans out repeats an order, and one that finds no customer leaves the country missing.
  order_id: {type: integer, required: true, unique: true, min: 1}
  customer_id: {type: integer, required: true, references: customers.customer_id}
  country: {type: string, required: true, references: customers.country}
  amount:
    type: decimal(12,2)
    required: true
    min: 0
  ordered_at: {type: timestamp, required: true}
