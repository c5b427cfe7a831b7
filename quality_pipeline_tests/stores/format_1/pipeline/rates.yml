external: true
read: {parse: true}
columns:
  rate: {type: integer, min: 0}
