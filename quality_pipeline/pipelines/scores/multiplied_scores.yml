columns:
  age: {type: integer, required: true, min: 21, max: 80}
  score: {type: integer, required: true, min: 0, max: 10}
  multiplied_score: {type: integer, required: true, min: 0, max: 420}
checks:
  - {name: multiplied_by_42, expect: multiplied_score = score * 42}
