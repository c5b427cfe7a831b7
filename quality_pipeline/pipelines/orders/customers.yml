description: One row per customer.
source: ../../../data/customers.csv
columns:
  customer_id: {type: integer, required: true, unique: true, min: 1}
  email: {type: string, required: true, sensitive: true, max_length: 254, pattern: '\S+@\S+'}
  country: {type: string, required: true, allowed: [BE, DE, FR, NL, NO]}
