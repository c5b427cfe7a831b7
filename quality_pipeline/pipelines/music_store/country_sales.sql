-- The invoices of each country, their lines and their total.
WITH lines AS (
    SELECT InvoiceId, count(*) AS InvoiceLines FROM invoice_lines GROUP BY InvoiceId
)
SELECT i.BillingCountry, count(*) AS Invoices, sum(l.InvoiceLines) AS InvoiceLines, sum(i.Total) AS Total
FROM invoices AS i
JOIN lines AS l ON l.InvoiceId = i.InvoiceId
GROUP BY i.BillingCountry
