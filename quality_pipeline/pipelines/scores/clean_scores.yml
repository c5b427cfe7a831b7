columns:
  age: {type: integer, required: true, min: 21, max: 80}
  score: {type: integer, required: true, min: 0, max: 10}
