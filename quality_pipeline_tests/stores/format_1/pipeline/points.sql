SELECT id, email, count(*) * max(rate) AS points FROM members JOIN visits ON member = id CROSS JOIN rates GROUP BY id, email
