description: One row per customer.
source: data/customers.csv
columns:
  customer_id: {type: integer, required: true, unique: true}
  email: {type: string, sensitive: true, pattern: '\S+@\S+'}
  postcode: {type: string, pattern: '\d{5}'}
  plan:
    type: string
    allowed: {value: [basic, plus], on_failure: warn}
