-- A copy of the tracks with what each has earned, including those that never sold.
SELECT
    t.TrackId,
    t.Name,
    coalesce(sum(l.Quantity), 0) AS Sold,
    coalesce(sum(l.UnitPrice * l.Quantity), 0) AS Revenue
FROM tracks AS t
LEFT JOIN invoice_lines AS l ON l.TrackId = t.TrackId
GROUP BY t.TrackId, t.Name
