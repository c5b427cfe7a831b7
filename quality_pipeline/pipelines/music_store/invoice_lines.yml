description: One row per track on an invoice.
source:
  url: ${MUSIC_STORE_DB:-sqlite:///../../../data/music_store.sqlite}
  table: InvoiceLine
columns:
  InvoiceLineId: {type: integer, required: true, unique: true, min: 1}
  InvoiceId: {type: integer, required: true, references: invoices.InvoiceId}
  TrackId: {type: integer, required: true, references: tracks.TrackId}
  UnitPrice:
    type: decimal(10,2)
    required: true
  Quantity: {type: integer, required: true, min: 1, max: 50}
