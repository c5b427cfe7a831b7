columns:
  id: {max: 1}
