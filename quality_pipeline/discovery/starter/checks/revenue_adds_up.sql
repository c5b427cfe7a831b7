-- description: The daily figures add up to the orders.
SELECT reported, ordered
FROM (SELECT sum(revenue) AS reported FROM daily_revenue) AS days, (SELECT sum(amount) AS ordered FROM orders) AS total
WHERE reported <> ordered
