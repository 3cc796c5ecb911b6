-- answer: a sum of integers divides with decimals
SELECT sum(age) / count(*), coalesce(sum(age), 0) / 7, sum(age)::bigint / 7 FROM visits

-- answer: a share of a sum of counts
SELECT region, 100 * count(*) / sum(count(*)) OVER () FROM visits GROUP BY 1

-- answer: a sum of small constants divides as an integer
SELECT sum(CASE WHEN insured THEN 1 ELSE 0 END) * 100 / count(*), sum(insured::int) / 7 FROM visits

-- free: a sum stays one through a subquery and a window
SELECT s / 2, lag(s) OVER (ORDER BY s) / 2, max(s) OVER () / 2, count(s) OVER () / 3, s % 2
FROM (SELECT sum(x::bigint) AS s FROM (VALUES (1), (3)) t(x) GROUP BY x) q

-- free: the types of literals, and of what is made of them
SELECT timestamptz '2024-01-01 23:00-05'::date, timestamp '2024-01-01 10:00'::date::text, date('2024-01-01 23:00-05'), 0.1::float(10)::float8 > 0.1,
       nullif(date '2024-01-01', timestamp '2020-01-01'), date_bin('1 day', date '2024-01-05', '2020-01-01'), 1 = SOME (ARRAY[1])

-- free: numbers without a unit in an interval
SELECT interval '1 2:03:04', interval '-1 2:00', interval '1 day 5', interval '90' minute, interval '1.5' second, interval '1.5 day'

-- free: the hour that clocks repeat
SELECT date_trunc('hour', timestamptz '2024-10-27 00:30+00', 'Europe/Oslo'), date_trunc('hour', timestamptz '2024-10-27 01:30+00', 'Europe/Oslo'),
       date_trunc('day', timestamptz '2024-10-27 01:30+00', 'Europe/Oslo'), date_trunc('hour', timestamptz '2024-10-27 01:15+00', 'Asia/Kolkata')

-- free: minutes and seconds, where clocks go back by more or less than an hour
SELECT date_trunc('minute', timestamptz '2024-04-06 14:45:10+00', 'Australia/Lord_Howe'), date_trunc('second', timestamptz '2024-10-26 23:30:10.5+00', 'Antarctica/Troll')

-- answer: the hours of a zone are public keys, across a change of its clocks
SELECT date_trunc('hour', visited_at, 'Europe/Oslo'), count(*) FROM visits WHERE visited_at BETWEEN '2024-10-26' AND '2024-10-28' GROUP BY 1

-- free: the days of a difference, through a subquery
SELECT extract(day FROM gap), extract(day FROM max(gap) OVER ())
FROM (SELECT d - lag(d) OVER (ORDER BY d) AS gap FROM generate_series(timestamp '2024-01-01', '2024-01-09', '50 hours') d) q

-- free: letters of other alphabets in a format
SELECT to_char(date '2024-03-05', 'YYYY年MM月 "Q"Q yyyy-mm-dd Mon')

-- free: distinct grouping sets
SELECT x, count(*) FROM (VALUES (1), (2)) t(x) GROUP BY DISTINCT ROLLUP (x), ROLLUP (x)

-- free: conditions in a rollup
SELECT x > 1, x IN (1, 3), count(*) FROM (VALUES (1), (2), (3)) t(x) GROUP BY ROLLUP (x > 1), CUBE (x IN (1, 3))

-- free: USING gives the type that both sides can take
SELECT x / 2 FROM (VALUES (1), (3)) t(x) LEFT JOIN (VALUES (1.0)) u(x) USING (x)

-- free: a range of decimals
SELECT z, count(*) OVER (ORDER BY z RANGE 0.1 PRECEDING) FROM (VALUES (0.7), (0.8), (0.3), (0.4), (0.45)) t(z)

-- free: names without an alias
SELECT int4, date, btrim, timezone, x, "case"
FROM (SELECT 1::int, date '2024-01-01', trim(' a'), timestamp '2024-01-01' AT TIME ZONE 'UTC', CASE WHEN x = 1 THEN 9 ELSE x END, CASE WHEN true THEN 1 END
      FROM (VALUES (1)) t(x)) q

-- ordered: ORDER BY means a CASE that is named after its ELSE
SELECT CASE WHEN region = 'centre' THEN 'z' ELSE region END, count(*) FROM visits GROUP BY region ORDER BY region

-- gives [[8]]: a table named with its dataset
SELECT count(*) FROM clinic.public.regions

-- refused not in the dataset `clinic`: a table of another dataset
SELECT count(*) FROM archive.public.visits

-- refused would cut it to whole days: a field after an interval with a fraction
SELECT interval '1.5' day

-- refused is not supported: a field in a cast to interval
SELECT '90'::interval minute

-- refused not a valid interval: years and months without units
SELECT date '2024-01-01' + interval '1-2'

-- refused not a valid timestamp: too many seconds
SELECT timestamp '2024-01-01 00:00:99'

-- refused days or an interval: text added to a date
SELECT date '2024-01-03' + '1'

-- refused Only a difference of two times: days of hours, through a subquery
SELECT extract(day FROM d) FROM (SELECT x * interval '30 hours' AS d FROM (VALUES (1)) t(x)) q

-- refused Only a difference of two times: days of a sum of differences
SELECT extract(day FROM sum(d - timestamp '2024-01-01')) FROM (VALUES (timestamp '2024-01-01 20:00')) t(d)

-- refused does not know the pattern: seconds of the day
SELECT to_char(timestamp '2024-03-05 07:08:09', 'SSSS')

-- refused does not know the pattern: a pattern in mixed case
SELECT to_char(timestamp '2024-03-05 07:08:09', 'Yyyy')

-- refused has no year: a date without one
SELECT to_date('03-05', 'MM-DD')

-- refused not a pattern: substring by its qualified name
SELECT pg_catalog.substring('hello', '2')

-- refused no ON or USING: a join without a condition
SELECT count(*) FROM visits JOIN regions

-- refused is not supported: an outer join without a side
SELECT count(*) FROM regions a OUTER JOIN regions b ON false

-- refused no ON or USING: OUTER APPLY
SELECT count(*) FROM regions OUTER APPLY (SELECT 1 WHERE false) l

-- refused After a comma and LATERAL: a right join that would keep too little
SELECT count(*) FROM regions, LATERAL (SELECT 1 AS a) l RIGHT JOIN (VALUES (9)) v(k) ON k = a

-- refused More than one table in FROM: one alias twice
SELECT count(*) FROM regions r, regions r

-- refused More than one CTE: one name twice
WITH a AS (SELECT 1), a AS (SELECT 2) SELECT * FROM a

-- refused More than one window: one name twice
SELECT count(*) OVER w FROM regions WINDOW w AS (PARTITION BY region), w AS ()

-- refused only add an order or a frame: a window that overrides another
SELECT count(*) OVER (w PARTITION BY 1) FROM regions WINDOW w AS (PARTITION BY region)

-- refused is a constant, and not a column: a quoted name in GROUP BY
SELECT count(*) FROM visits GROUP BY 'region'

-- refused is a constant, and not a column: a negative place in ORDER BY
SELECT region FROM regions ORDER BY -1

-- refused is ambiguous: two outputs of one name in GROUP BY
SELECT insured AS k, region AS k, count(*) FROM visits GROUP BY k, region

-- refused in some grouping sets and not in others: a constant in a rollup
SELECT 'all' AS k, count(*) FROM visits GROUP BY ROLLUP (1)

-- refused must begin with the values of DISTINCT ON: another order
SELECT DISTINCT ON (x) x, y FROM (VALUES (1, 2)) t(x, y) ORDER BY y

-- refused Write SELECT * FROM: an order after a limit in parentheses
(SELECT region FROM regions LIMIT 2) ORDER BY region DESC

-- refused Put SELECT DISTINCT in a subquery: distinct rows
SELECT count(DISTINCT *) FROM regions

-- refused Put SELECT DISTINCT in a subquery: a distinct median
SELECT median(DISTINCT age) FROM visits

-- refused is not supported: another dialect's union, first in a chain
SELECT 1 AS a UNION ALL BY NAME SELECT 2 AS a UNION ALL SELECT 3

-- refused is not supported: another dialect's order
SELECT region FROM regions ORDER BY region WITH FILL
