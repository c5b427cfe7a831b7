-- Every invoice line charges the price of its track.
SELECT l.InvoiceLineId, l.InvoiceId, t.Name, l.UnitPrice AS Charged, t.UnitPrice AS Listed
FROM invoice_lines AS l
JOIN tracks AS t ON t.TrackId = l.TrackId
WHERE l.UnitPrice <> t.UnitPrice
