columns:
  day: {type: date, required: true, unique: true}
  orders: {type: integer, required: true, min: 1}
  revenue:
    type: decimal(14,2)
    required: true
    min: 0
    # Many times the best day so far: beyond it, cents were probably taken for euros.
    max: {value: 500000, on_failure: warn}
