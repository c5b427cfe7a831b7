description: One row per invoice.
source:
  url: ${MUSIC_STORE_DB:-sqlite:///../../../data/music_store.sqlite}
  table: Invoice
# Nothing here needs the customers' addresses, so they stay in the shop's database.
extra_columns: drop
columns:
  InvoiceId: {type: integer, required: true, unique: true, min: 1}
  CustomerId: {type: integer, required: true, min: 1}
  InvoiceDate: {type: timestamp, required: true}
  BillingCountry: {type: string, required: true}
  Total:
    type: decimal(10,2)
    required: true
    min: 0
    max: 500
