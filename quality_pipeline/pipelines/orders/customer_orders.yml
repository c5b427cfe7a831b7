columns:
  # A join that fans out repeats an order, and one that finds no customer leaves the country missing.
  order_id: {type: integer, required: true, unique: true}
  customer_id: {type: integer, required: true}
  country: {type: string, required: true}
  amount:
    type: decimal(12,2)
    required: true
    min: 0
  ordered_at: {type: timestamp, required: true}
