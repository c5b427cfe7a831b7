-- Every track is in the copy. An inner join there would lose those that never sold.
SELECT TrackId FROM tracks
EXCEPT
SELECT TrackId FROM track_sales
