columns:
  TrackId: {type: integer, required: true, unique: true}
  Name: {type: string, required: true}
  Sold: {type: integer, required: true, min: 0}
  Revenue:
    type: decimal(14,2)
    required: true
    min: 0
