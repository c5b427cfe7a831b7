-- description: Orders and revenue by day and plan.
SELECT orders.ordered_on, customers.plan, count(*) AS orders, sum(orders.amount) AS revenue
FROM orders
JOIN customers USING (customer_id)
GROUP BY orders.ordered_on, customers.plan
