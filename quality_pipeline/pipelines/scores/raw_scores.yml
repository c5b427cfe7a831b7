description: One row per participant, as collected. A few ages are corrupted to -42 and a few scores are missing.
source: ../../../data/scores.csv
columns:
  age:
    type: integer
    required: true
    # The known faults are tolerated here and filtered by the next table; more of them than usual is rejected.
    min: {value: 21, tolerance: 10%}
    max: 80
  score:
    type: integer
    required: {tolerance: 10%}
    min: 0
    max: 10
