-- answer: counts of rows, values and people differ
SELECT count(*), count(cost), count(patient_id), count(DISTINCT patient_id) FROM visits

-- answer: sums and averages of each type
SELECT sum(cost), sum(age), avg(cost), avg(age), sum(age * 0.1), avg(age - 200), sum(-cost) FROM visits

-- answer: an average far from zero
SELECT sex, avg(birth_year), sum(birth_year) FROM patients GROUP BY sex

-- answer: a sum whose values take both signs
SELECT insured, sum(cost - 200), avg(cost - 200), sum(age - 50) FROM visits GROUP BY insured

-- answer: a product and a ratio of columns
SELECT sum(cost * age), avg(cost / (age + 1)), sum(cost / nullif(age, 0)), sum(age / (age + 1)) FROM visits

-- answer: bounds through functions
SELECT sum(sqrt(cost)), avg(ln(cost + 1)), sum(abs(age - 50)), sum(power(age - 50, 2)), sum(age % 7) FROM visits

-- answer: bounds from a filter, a CASE, and LEAST with GREATEST
SELECT sum(length(diagnosis)) FILTER (WHERE length(diagnosis) BETWEEN 0 AND 9),
       sum(least(greatest(length(diagnosis), 0), 5)),
       sum(CASE WHEN patient_id < 0 THEN 0 WHEN patient_id > 9 THEN 9 ELSE patient_id END)
FROM visits

-- answer: filtered aggregates
SELECT region, count(*) FILTER (WHERE age > 60), avg(cost) FILTER (WHERE insured),
       count(DISTINCT patient_id) FILTER (WHERE cost > 500), sum(insured::int)
FROM visits GROUP BY region

-- answer: every variance
SELECT region, var_pop(cost), variance(cost), stddev(age), stddev_pop(cost - 100) FROM visits GROUP BY 1

-- answer: percentiles
SELECT insured, percentile_cont(0.25) WITHIN GROUP (ORDER BY cost),
       percentile_disc(0.5) WITHIN GROUP (ORDER BY age),
       percentile_cont(0.1) WITHIN GROUP (ORDER BY cost DESC),
       percentile_cont(0.5) WITHIN GROUP (ORDER BY age)
FROM visits GROUP BY 1

-- answer: extremes of groups
SELECT region, min(cost), max(cost), min(age), max(visited_at), min(visited_at::date) FROM visits GROUP BY 1

-- answer: distinct values of other columns
SELECT insured, count(DISTINCT diagnosis), count(DISTINCT visited_at::date), count(DISTINCT cost) FROM visits GROUP BY 1

-- gives [[0, 0.0, null]]: no rows
SELECT count(*), round(sum(cost)), avg(cost) FROM visits WHERE diagnosis = 'none'

-- answer: arithmetic on results keeps integer division
SELECT region, count(*) / 1000, 100 * count(cost) / count(*), sum(cost) / count(*), -count(*) % 7 FROM visits GROUP BY 1

-- ordered: HAVING, ORDER BY, LIMIT and OFFSET
SELECT region, sum(cost) AS spend FROM visits GROUP BY region HAVING count(*) > 1500 ORDER BY spend DESC LIMIT 3 OFFSET 1

-- ordered: ordered by an aggregate that is not shown
SELECT region FROM visits GROUP BY region ORDER BY avg(cost) DESC FETCH FIRST 3 ROWS ONLY

-- ordered: the latest months, without the empty NULL row
SELECT date_trunc('month', visited_at) AS month, count(*) FROM visits GROUP BY 1 ORDER BY 1 DESC LIMIT 3

-- answer: an aggregate of aggregates counts only the groups that have rows
SELECT count(*), avg(n), min(n), max(n) FROM (SELECT age, count(*) AS n FROM visits GROUP BY age) ages

-- ordered: windows over aggregates
SELECT region, rank() OVER (ORDER BY count(*) DESC), sum(count(*)) OVER w, count(*)::float / sum(count(*)) OVER (),
       lag(count(*), 1, 0) OVER w, ntile(3) OVER w
FROM visits GROUP BY region WINDOW w AS (ORDER BY region) ORDER BY region

-- answer: a window with a range of days
SELECT day, sum(n) OVER (ORDER BY day RANGE BETWEEN interval '6 days' PRECEDING AND CURRENT ROW)
FROM (SELECT visited_at::date AS day, count(*) AS n FROM visits WHERE visited_at < '2024-02-01' GROUP BY 1) days

-- answer: grouping sets
SELECT region, insured, grouping(insured), count(DISTINCT patient_id), avg(cost)
FROM visits GROUP BY GROUPING SETS ((region, insured), (insured), ())

-- answer: a rollup of expressions
SELECT extract(year FROM visited_at), extract(quarter FROM visited_at), count(*) + 1 FROM visits GROUP BY ROLLUP (1, 2)

-- answer: a CTE used twice
WITH r AS (SELECT region, count(*) AS n FROM visits GROUP BY 1)
SELECT region, n - (SELECT avg(n) FROM r) FROM r

-- answer: a union of aggregates with a NULL of no type
SELECT region, count(*) FROM visits GROUP BY 1 UNION ALL SELECT NULL, NULL UNION SELECT 'all', count(*) FROM patients

-- refused no bounds: a sum without bounds
SELECT sum(length(diagnosis)) FROM visits

-- refused no bounds: a division that can be by nearly zero
SELECT avg(age / cost) FROM visits

-- refused one row can decide it: a sum of distinct values
SELECT sum(DISTINCT cost) FROM visits

-- refused one row can decide it: whether anyone matches
SELECT bool_or(diagnosis = 'Z99-rare') FROM visits

-- refused one row's text: the greatest text
SELECT max(diagnosis) FROM visits

-- refused cannot stand here: nested aggregates
SELECT sum(count(*)) FROM visits

-- refused neither in GROUP BY: an ungrouped column
SELECT region, age, count(*) FROM visits GROUP BY region

-- answer: groups whose filtered count is zero still count
SELECT count(*), avg(n), min(n) FROM (SELECT region, count(*) FILTER (WHERE cost > 2500) AS n FROM visits GROUP BY 1) t

-- ordered: small sums under loose bounds are not taken for empty
SELECT region, sum(least(cost, CASE WHEN age > 99 THEN 1 END) * CASE WHEN age > 99 THEN 1e6 ELSE 1 END)
FROM visits GROUP BY 1 ORDER BY 2 DESC LIMIT 3

-- answer: empty groups beside an extreme
SELECT count(*), min(oldest) FROM (SELECT visited_at::date, count(*) AS n, max(age) AS oldest FROM visits WHERE cost > 2000 GROUP BY 1) t WHERE n > 0

-- answer: extremes in a larger query are estimates, not the policy's bounds
SELECT max(age) - min(age), (SELECT count(*) FROM visits WHERE age > (SELECT max(age) FROM visits) - 3) FROM visits

-- answer: a filtered extreme
SELECT max(cost) FILTER (WHERE region = 'north') FROM visits

-- answer: distinct keys in a larger query are those that have rows
SELECT count(*) FROM (SELECT DISTINCT age FROM visits WHERE cost > 1500) t
