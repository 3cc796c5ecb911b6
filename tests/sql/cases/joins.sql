-- answer: on the person
SELECT plan, sex, count(*), avg(cost) FROM visits JOIN patients USING (patient_id) GROUP BY 1, 2

-- answer: natural, and with commas in any order
SELECT country, plan, sum(cost) FROM regions r, patients NATURAL JOIN visits v WHERE r.region = v.region GROUP BY 1, 2

-- answer: with the equality in each alternative
SELECT count(*) FROM visits v, patients p
WHERE (p.patient_id = v.patient_id AND sex = 'F') OR (p.patient_id = v.patient_id AND age > 80)

-- answer: people without rows
SELECT v.patient_id IS NULL, count(*), count(DISTINCT v.patient_id) FROM visits v RIGHT JOIN patients p ON p.patient_id = v.patient_id GROUP BY 1

-- answer: an outer join's condition and filter differ
SELECT coalesce(v.tag, 'none'), count(*) FROM patients p
LEFT JOIN (SELECT patient_id, 'costly' AS tag, cost FROM visits) v ON p.patient_id = v.patient_id AND cost > 500 AND p.sex = 'F'
WHERE plan <> 'basic' GROUP BY 1

-- answer: a full join
SELECT a.region, b.insured, count(*), count(DISTINCT patient_id)
FROM (SELECT patient_id, region FROM visits WHERE cost > 600) a
FULL JOIN (SELECT patient_id, insured FROM visits WHERE diagnosis = 'A05') b USING (patient_id) GROUP BY 1, 2

-- answer: a public table's values in a sum and a filter
SELECT country, sum(cost / population), count(*) FROM visits JOIN regions USING (region) WHERE population > 600000 GROUP BY 1

-- answer: a public table that matches several times
SELECT b.region, count(*) FROM visits v JOIN regions a USING (region) JOIN regions b ON a.country = b.country GROUP BY 1

-- answer: bands given as values
SELECT band, count(*) FROM visits LEFT JOIN (VALUES ('it''s "young"\', 0, 30), ('old', 60, 100)) b(band, low, high) ON age BETWEEN low AND high GROUP BY band

-- answer: a public table preserved, as public keys
SELECT r.country, count(v.cost), sum(v.cost) FROM regions r LEFT JOIN visits v ON v.region = r.region AND v.age > 90 GROUP BY 1

-- answer: gaps filled from a series
SELECT day, count(v.patient_id) FROM generate_series(date '2023-12-28', date '2024-01-05', '1 day') AS day
LEFT JOIN visits v ON date_trunc('day', v.visited_at) = day GROUP BY day

-- answer: a rate by a public population
SELECT region, n * 1000.0 / population FROM (SELECT region, count(*) AS n FROM visits GROUP BY 1) v JOIN regions USING (region)

-- answer: above the noisy average
SELECT region, count(*) FROM visits WHERE cost > (SELECT avg(cost) FROM visits) GROUP BY 1

-- answer: above the noisy average of its own region
SELECT count(*) FROM visits v WHERE age = 40 AND cost > 2 * (SELECT avg(cost) FROM visits w WHERE w.region = v.region)

-- answer: outside the top regions
SELECT region, count(*) FROM visits
WHERE region NOT IN (SELECT region FROM visits GROUP BY 1 ORDER BY count(*) DESC LIMIT 3) GROUP BY 1

-- answer: the top keys and the rest
SELECT CASE WHEN diagnosis IN (SELECT diagnosis FROM visits GROUP BY 1 ORDER BY count(*) DESC LIMIT 2) THEN diagnosis ELSE 'other' END, count(*)
FROM visits GROUP BY 1

-- answer: in a public list
SELECT region, count(*) FROM visits WHERE region IN (SELECT region FROM regions WHERE country = 'SE') GROUP BY 1

-- gives [[0]]: NOT IN a list that holds NULL
SELECT count(*) FROM visits WHERE region NOT IN (SELECT nullif(region, 'north') FROM regions)

-- refused person to person: on another column
SELECT count(*) FROM visits a JOIN visits b ON a.diagnosis = b.diagnosis

-- refused person to person: the equality is only an alternative
SELECT count(*) FROM visits v JOIN patients p ON v.patient_id = p.patient_id OR v.age = 7

-- refused person to person: a column named like the person
SELECT count(*) FROM (SELECT age AS patient_id FROM visits) v JOIN patients USING (patient_id)

-- refused person to person: a cross join
SELECT count(*) FROM visits, patients

-- refused person to person: through a public row
SELECT count(*) FROM visits a JOIN regions r ON a.patient_id = r.population JOIN visits b ON b.patient_id = r.population

-- refused rows of one person: three readings of the visits
SELECT count(*) FROM visits a JOIN visits b USING (patient_id) JOIN visits c USING (patient_id)

-- refused rows of one person: multiplied by a series
SELECT count(*) FROM visits, generate_series(1, 5000)

-- refused whether private rows match: public rows counted by whether they match
SELECT count(*) FROM regions r LEFT JOIN visits v ON v.region = r.region AND v.diagnosis = 'Z99-rare'

-- refused whether private rows match: a full join with a public table
SELECT count(cost) FROM visits FULL JOIN regions USING (region)

-- refused must match on the person column: public rows filtered by private ones
SELECT region FROM regions r WHERE EXISTS (SELECT 1 FROM visits v WHERE v.region = r.region AND diagnosis = 'Z99-rare')

-- refused must match on the person column: whether anyone is there
SELECT EXISTS (SELECT 1 FROM visits WHERE patient_id = 7)

-- refused must match on the person column: sharing a value with someone
SELECT count(*) FROM visits WHERE diagnosis IN (SELECT diagnosis FROM visits WHERE patient_id = 7)

-- refused whether private rows match: one person's value as a scalar
SELECT (SELECT birth_year FROM patients WHERE patient_id = 7)

-- refused could give several rows: a scalar subquery of many rows
SELECT count(*) FROM visits WHERE region = (SELECT region FROM regions)

-- answer: a preserved public row keeps its group whatever ON says
SELECT r.country, count(v.cost) + 1 FROM regions r LEFT JOIN visits v ON v.region = r.region AND r.country = 'SE' GROUP BY 1

-- answer: and keeps it in a later step
SELECT count(*) FROM (SELECT r.region, count(v.cost) AS n FROM regions r LEFT JOIN visits v ON v.region = r.region AND v.cost > 3000 GROUP BY 1) t WHERE n = 0

-- refused so much work for one person: long texts on multiplied rows
SELECT count(*) FROM patients p, generate_series(1, 50000) g(i)
WHERE p.patient_id = 7 AND upper(replace(lpad((i + p.birth_year)::text, 2000, 'e'), 'e', 'ss')) LIKE '%x%'
