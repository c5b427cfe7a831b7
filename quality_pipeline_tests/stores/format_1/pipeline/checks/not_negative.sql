-- tolerance: 1
SELECT * FROM points WHERE points < 0
