description: The latest state of each shipment, merged from a carrier's change feed. A cancelled one is removed.
source: ../../../data/shipments/*.csv
write: {merge: [shipment_id], newest: changed_at, delete: "status = 'cancelled'"}
columns:
  shipment_id: {type: integer, min: 1}
  service: {type: string, required: true, allowed: [van, parcel]}
  status: {type: string, required: true, allowed: [packed, sent, delivered, cancelled]}
  changed_at: {type: timestamp}
