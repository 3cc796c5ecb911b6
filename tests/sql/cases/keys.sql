-- answer: listed values
SELECT region, count(*) FROM visits GROUP BY region

-- gives [["north"], ["south"]]: a filter narrows the keys, and rules out NULL
SELECT region FROM (SELECT region, count(*) FROM visits WHERE region IN ('south', 'north') GROUP BY 1) t WHERE count >= 0

-- gives [[0], [20], [40], [60], [80], [100], [null]]: every bucket has a row
SELECT age / 20 * 20 FROM visits GROUP BY 1 HAVING count(*) >= 0

-- gives [[2025, 12], [null, null]]: keys of one column are listed together
SELECT extract(year FROM visited_at), extract(month FROM visited_at) FROM visits
WHERE visited_at >= '2025-12-01' GROUP BY 1, 2 HAVING count(*) >= 0

-- answer: selected keys
SELECT diagnosis, count(*), sum(cost) FROM visits GROUP BY diagnosis

-- answer: selected keys alone
SELECT DISTINCT left(diagnosis, 1) FROM visits WHERE diagnosis < 'Z'

-- gives []: one patient's diagnosis is never named
SELECT diagnosis FROM visits WHERE diagnosis LIKE 'Z%' GROUP BY 1

-- answer: selected and listed keys together
SELECT insured, left(diagnosis, 1), region, count(*) FROM visits WHERE diagnosis < 'Z' GROUP BY 1, 2, 3

-- answer: selected numbers, with NULL and negative zero among them
SELECT ceil(-cost / 1e6) * length(diagnosis), count(*) FROM visits WHERE diagnosis < 'Z' GROUP BY 1

-- answer: buckets of decimals fall where PostgreSQL's do
SELECT floor(age * 0.1 / 0.3), round(age * 0.15, 1), count(*) FROM visits GROUP BY 1, 2

-- answer: negative integers divide towards zero
SELECT (age - 50) / 7, (age - 50) % 7, count(*) FROM visits GROUP BY 1, 2

-- answer: halves round as each type does
SELECT round(age / 2.0), round(age::float / 2), (age / 2.0)::int, (age::float / 2)::int, count(*) FROM visits GROUP BY 1, 2, 3, 4

-- answer: width_bucket
SELECT width_bucket(cost, 100, 1000, 9), count(*) FROM visits GROUP BY 1

-- answer: tiers of a real
SELECT CASE WHEN cost < 100 THEN 'low' WHEN cost < 500 THEN 'middle' WHEN cost IS NULL THEN 'none' ELSE 'high' END, count(*)
FROM visits GROUP BY 1

-- answer: text functions of listed values
SELECT upper(region) || '-' || insured::text, substring(region FROM 2 FOR 2), count(*) FROM visits GROUP BY 1, 2

-- answer: hours within a filter
SELECT date_trunc('hour', visited_at), count(*) FROM visits
WHERE visited_at >= '2025-03-01 10:30' AND visited_at < '2025-03-04' GROUP BY 1

-- answer: days in a time zone
SELECT date_trunc('day', visited_at AT TIME ZONE 'UTC' AT TIME ZONE 'America/New_York'), count(*) FROM visits
WHERE visited_at BETWEEN '2025-03-01' AND '2025-04-01' GROUP BY 1

-- answer: months in a time zone
SELECT date_trunc('month', visited_at::timestamptz, 'Asia/Tokyo'), count(*) FROM visits GROUP BY 1

-- answer: formatted times
SELECT to_char(visited_at, 'Mon YYYY'), to_char(visited_at, 'YYYY-"Q"Q'), to_char(visited_at, 'FMDay'), count(*) FROM visits GROUP BY 1, 2, 3

-- answer: weeks and days as numbers
SELECT extract(isoyear FROM visited_at), extract(week FROM visited_at), (visited_at::date - date '2024-01-01') / 7, count(*)
FROM visits GROUP BY 1, 2, 3

-- answer: a constant key
SELECT 'all' AS everyone, 1 + 1, count(*) FROM visits GROUP BY 1

-- answer: names in any letter case
SELECT V.REGION, COUNT(*) FROM PUBLIC.VISITS AS V GROUP BY Region

-- free: a list for a filter
SELECT DISTINCT region, insured FROM visits

-- refused would come from one person: grouped by the person
SELECT count(*) FROM visits GROUP BY patient_id, region

-- refused identifies a person: a function of the person
SELECT patient_id % 1000, count(*) FROM visits GROUP BY 1

-- refused identifies a person: the person, renamed and converted
SELECT region, count(*) FROM (SELECT patient_id::text AS region FROM visits) t GROUP BY region

-- refused identifies a person: the person, through an aggregate of their own rows
SELECT who, count(*) FROM (SELECT min(patient_id) AS who FROM visits GROUP BY patient_id) t GROUP BY who

-- refused identifies a person: the person, in one side of a union
SELECT x, count(*) FROM (SELECT age AS x FROM visits UNION ALL SELECT patient_id FROM patients) t GROUP BY x

-- answer: another column under the person's name
SELECT patient_id, count(*) FROM (SELECT age AS patient_id FROM visits) t GROUP BY patient_id

-- answer: hours shifted onto the end of a shorter month
SELECT date_trunc('hour', visited_at + interval '1 month'), count(*) FROM visits
WHERE visited_at >= '2024-01-28 22:00' AND visited_at < '2024-01-31 02:00' GROUP BY 1
