-- answer: aggregates of each person's rows
SELECT n > 3, count(*), avg(spend), avg(mean), sum(spread), avg(codes), avg(oldest)
FROM (SELECT count(*) AS n, sum(cost) AS spend, avg(cost) AS mean, stddev(cost) AS spread,
             count(DISTINCT diagnosis) AS codes, max(age) AS oldest
      FROM visits GROUP BY patient_id) people GROUP BY 1

-- answer: groups within a person
SELECT region, avg(n) FROM (SELECT patient_id, region, count(*) AS n FROM visits GROUP BY 1, 2) t GROUP BY region

-- answer: a funnel
SELECT count(*), count(*) FILTER (WHERE first_a < last_b), count(*) FILTER (WHERE always_insured)
FROM (SELECT min(visited_at) FILTER (WHERE diagnosis LIKE 'A%') AS first_a, bool_and(insured) AS always_insured,
             max(visited_at) FILTER (WHERE diagnosis LIKE 'B%') AS last_b
      FROM visits GROUP BY patient_id) t

-- answer: time between visits
SELECT avg(extract(epoch FROM gap) / 86400), avg(extract(day FROM gap)), count(*) FILTER (WHERE gap < interval '1 month')
FROM (SELECT lead(visited_at) OVER (PARTITION BY patient_id ORDER BY visited_at) - visited_at AS gap FROM visits) t

-- answer: the first visits
SELECT least(nth, 5), avg(cost), avg(so_far), avg(recent)
FROM (SELECT cost, row_number() OVER w AS nth, sum(cost) OVER w AS so_far,
             avg(cost) OVER (w ROWS BETWEEN 2 PRECEDING AND CURRENT ROW) AS recent
      FROM visits WINDOW w AS (PARTITION BY patient_id ORDER BY visited_at)) t GROUP BY 1

-- answer: ranks keep their ties
SELECT place, count(*) FROM (SELECT dense_rank() OVER (PARTITION BY patient_id ORDER BY age) AS place FROM visits) t GROUP BY 1

-- answer: DISTINCT ON
SELECT region, count(*) FROM (SELECT DISTINCT ON (patient_id) region FROM visits ORDER BY patient_id, visited_at) t GROUP BY 1

-- answer: EXISTS and NOT EXISTS
SELECT plan, count(*) FROM patients p
WHERE EXISTS (SELECT 1 FROM visits v WHERE v.patient_id = p.patient_id AND cost > 300)
  AND NOT EXISTS (SELECT * FROM visits v WHERE v.patient_id = p.patient_id AND NOT insured) GROUP BY 1

-- answer: EXISTS as a key
SELECT EXISTS (SELECT 1 FROM visits v WHERE v.patient_id = p.patient_id) AS came, count(*) FROM patients p GROUP BY 1

-- answer: EXISTS with an inequality
SELECT count(*) FROM visits a WHERE NOT EXISTS (
  SELECT 1 FROM visits b WHERE b.patient_id = a.patient_id AND b.visited_at > a.visited_at AND b.cost > a.cost)

-- answer: IN and NOT IN
SELECT sex, count(*) FROM patients
WHERE patient_id IN (SELECT patient_id FROM visits GROUP BY 1 HAVING sum(cost) > 1000)
   OR patient_id NOT IN (SELECT patient_id FROM visits) GROUP BY 1

-- answer: IN on two columns
SELECT avg(cost) FROM visits WHERE (patient_id, visited_at) IN (SELECT patient_id, max(visited_at) FROM visits GROUP BY 1)

-- answer: a correlated count is 0 where nothing matches
SELECT (SELECT least(count(*), 3) FROM visits v WHERE v.patient_id = p.patient_id), count(*) FROM patients p WHERE patient_id < 300 GROUP BY 1

-- answer: a value looked up in the person's one row
SELECT count(*) FROM visits v WHERE patient_id < 99 AND (SELECT sex FROM patients p WHERE p.patient_id = v.patient_id) = 'F'

-- answer: lateral aggregates and values
SELECT avg(n), avg(twice) FROM patients p, LATERAL (SELECT count(*) AS n FROM visits v WHERE v.patient_id = p.patient_id) c,
LATERAL (SELECT n * 2 AS twice) d WHERE p.patient_id < 300

-- answer: a lateral outer join
SELECT top.region, count(*) FROM patients p LEFT JOIN LATERAL (
  SELECT region FROM visits v WHERE v.patient_id = p.patient_id ORDER BY visited_at LIMIT 2) top ON true
WHERE p.patient_id < 300 GROUP BY 1

-- answer: set operations on people
SELECT count(*) FROM (
  (SELECT patient_id FROM visits WHERE region = 'north' UNION SELECT patient_id FROM patients WHERE plan = 'plus')
  INTERSECT SELECT patient_id FROM visits WHERE cost > 200 EXCEPT SELECT patient_id FROM patients WHERE sex = 'M') t

-- refused A window across people: a rank among everyone
SELECT avg(place) FROM (SELECT rank() OVER (PARTITION BY region ORDER BY cost) AS place FROM visits) t

-- refused across people: the costliest rows
SELECT sum(cost) FROM (SELECT cost FROM visits ORDER BY cost DESC LIMIT 10) t

-- refused across people: one row of each region
SELECT sum(cost) FROM (SELECT DISTINCT ON (region) cost FROM visits) t

-- refused cannot mix private rows: a union with public rows
SELECT count(*) FROM (SELECT region FROM visits UNION ALL SELECT region FROM regions) t

-- refused must match on the person column: values that one group lacks
SELECT diagnosis FROM visits EXCEPT SELECT diagnosis FROM visits WHERE patient_id <> 7

-- refused only by equalities: a running count
SELECT count(*) FROM visits a WHERE 1 < (SELECT count(*) FROM visits b WHERE b.patient_id = a.patient_id AND b.cost < a.cost)

-- refused would come from one person: a window instead of an aggregate
SELECT count(*) OVER (PARTITION BY patient_id) FROM visits

-- answer: a person's own sums compare as in PostgreSQL
SELECT count(*) FILTER (WHERE cost = total), count(*) FILTER (WHERE cost = first), count(*) FILTER (WHERE cost > mean + 1e-9)
FROM (SELECT cost, sum(cost) OVER (PARTITION BY patient_id) AS total, avg(cost) OVER (PARTITION BY patient_id) AS mean,
             sum(cost) OVER (PARTITION BY patient_id ORDER BY visited_at) AS first FROM visits) t

-- answer: a person's own sums of very large and very unlike values
SELECT count(*) FILTER (WHERE spread > 0), count(*) FILTER (WHERE far > 0.1), count(*) FILTER (WHERE huge > 9e14), count(*) FILTER (WHERE steep > 0)
FROM (SELECT var_pop(cost) AS spread, stddev(1e9 + cost / 1000) AS far, sum(1e17 / cost) AS huge, sum(exp(-age)) AS steep
      FROM visits GROUP BY patient_id) t

-- refused would bring many people together: grouped by an id that a join left NULL
SELECT sum(n) FROM (SELECT count(*) AS n FROM visits v LEFT JOIN patients p ON p.patient_id = v.patient_id AND sex = 'F' GROUP BY p.patient_id) t

-- refused would bring many people together: NOT IN ids that can be NULL
SELECT count(*) FROM patients WHERE patient_id NOT IN (SELECT CASE WHEN insured THEN patient_id END FROM visits)
