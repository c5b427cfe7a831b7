columns:
  BillingCountry: {type: string, required: true, unique: true}
  Invoices: {type: integer, required: true, min: 1}
  InvoiceLines: {type: integer, required: true, min: 1}
  Total:
    type: decimal(14,2)
    required: true
    min: 0
