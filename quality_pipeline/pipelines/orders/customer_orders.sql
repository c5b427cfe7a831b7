-- Each order with its customer's country.
SELECT o.order_id, o.customer_id, c.country, o.amount, o.ordered_at
FROM orders AS o
LEFT JOIN customers AS c ON c.customer_id = o.customer_id
