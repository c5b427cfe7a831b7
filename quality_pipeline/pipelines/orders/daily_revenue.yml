columns:
  day: {type: date, required: true, unique: true}
  orders: {type: integer, required: true, min: 1}
  revenue:
    type: decimal(14,2)
    required: true
    min: 0
