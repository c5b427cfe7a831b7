-- The summary counts every invoice and every line once.
WITH
    summary AS (SELECT sum(Invoices) AS Invoices, sum(InvoiceLines) AS InvoiceLines FROM country_sales),
    invoiced AS (SELECT count(*) AS Invoices FROM invoices),
    sold AS (SELECT count(*) AS InvoiceLines FROM invoice_lines)
SELECT
    summary.Invoices,
    invoiced.Invoices AS ExpectedInvoices,
    summary.InvoiceLines,
    sold.InvoiceLines AS ExpectedLines
FROM summary, invoiced, sold
-- A sum of no rows is NULL, which <> would let pass.
WHERE summary.Invoices IS DISTINCT FROM invoiced.Invoices OR summary.InvoiceLines IS DISTINCT FROM sold.InvoiceLines
