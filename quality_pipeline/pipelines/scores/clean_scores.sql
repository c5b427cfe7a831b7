-- The participants with a real age and a score.
SELECT age, score
FROM raw_scores
WHERE age >= 0 AND score IS NOT NULL
