-- The number of orders and their total, for each day.
SELECT CAST(ordered_at AS DATE) AS day, count(*) AS orders, sum(amount) AS revenue
FROM customer_orders
GROUP BY 1
